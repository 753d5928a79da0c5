"""Chooses the sizes that skipgram.cu is compiled for."""

from dataclasses import dataclass, replace

from chares.native.cuda import GpuError

THREADS = 512


@dataclass(frozen=True)
class Tiling:
    batch: int
    window: int
    shared: int  # A batch shares this many negatives.
    stride: int
    slice: int = 16

    @property
    def bytes(self) -> int:
        """Computes the size of a `Tile` in skipgram.cu."""
        inputs = self.batch + -self.batch % 8
        used = self.batch + 2 * self.window + self.shared
        outputs = used + -used % 16
        rows = (inputs + outputs) * (4 * (self.slice + 4) + 12)
        return rows + 4 * outputs * (inputs + 4) + 8 * inputs

    def fitted(self, shared_bytes: int) -> "Tiling":
        """Returns the tiling with the fewest slices that fit, which are about equally wide."""
        if replace(self, slice=16).bytes > shared_bytes:
            raise GpuError(
                f"a batch of {self.batch} words with a window of {self.window} and {self.shared} "
                f"shared negatives does not fit a block's {shared_bytes:,} bytes of shared memory; "
                "lower one of them"
            )
        options = (replace(self, slice=-(-self.stride // (16 * x)) * 16) for x in range(1, 1025))
        return next(each for each in options if each.bytes <= shared_bytes)

    def definitions(self) -> tuple[str, ...]:
        sizes = vars(self) | {"threads": THREADS, "tile_bytes": self.bytes}
        return tuple(f"-D{name.upper()}={value}" for name, value in sizes.items())
