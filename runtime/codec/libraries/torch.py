"""The codecs of PyTorch's tensors. A state dict needs none, since it is an `OrderedDict`."""

from typing import Any

import numpy as np
import torch

from chares.runtime.codec.value_types import Unshared, define

_TENSOR_OR_NONE = torch.Tensor, type(None)


def _dtype(name: str) -> torch.dtype:
    dtype = vars(torch).get(name.removeprefix("torch."))
    if not isinstance(dtype, torch.dtype) or name.startswith(("torch.qint", "torch.quint")):
        raise ValueError(f"a tensor cannot have the dtype {name}")
    return dtype


def _parts(tensor: torch.Tensor) -> list[Any]:
    """A tensor leaves its autograd graph behind. A leaf keeps `requires_grad`, and its gradient."""
    plain, indices = tensor.detach().cpu(), None
    if plain.is_sparse:
        plain = plain.coalesce()
        plain, indices = plain.values(), plain.indices()
    if plain.layout != torch.strided or plain.is_quantized or plain.is_nested:
        raise ValueError("only dense tensors and sparse ones of the COO layout can travel")
    # Keeping the axes' order in memory keeps the order of later sums, and so their bits.
    is_in_order = indices is not None or plain.is_contiguous()
    axes = sorted(range(plain.ndim), key=lambda axis: 0 if is_in_order else -plain.stride(axis))
    # NumPy lacks some of the dtypes, so it is given the bytes.
    plain = plain.permute(axes)
    flat = plain.resolve_conj().resolve_neg().contiguous().as_strided((plain.numel(),), (1,))
    data = Unshared(flat.view(torch.uint8).numpy())
    gradient = [tensor.requires_grad, tensor.grad] if tensor.is_leaf else [False, None]
    attributes = dict(vars(tensor))
    return [data, tensor.dtype, tensor.shape, axes, indices, tensor.device, *gradient, attributes]


def _tensor(
    data: Any,
    dtype: torch.dtype,
    shape: torch.Size,
    axes: list[int],
    indices: torch.Tensor | None,
    device: torch.device,
    requires_grad: bool,
    gradient: torch.Tensor | None,
    attributes: dict[str, Any],
) -> torch.Tensor:
    tensor = torch.from_numpy(data).view(dtype) if data.size else torch.empty(0, dtype=dtype)
    if indices is None:
        tensor = tensor.reshape([shape[axis] for axis in axes]).permute(np.argsort(axes).tolist())
    else:
        values = tensor.reshape(indices.shape[1], *shape[len(indices) :])
        tensor = torch.sparse_coo_tensor(indices, values, shape, check_invariants=True).coalesce()
    tensor = tensor.to(device).detach().requires_grad_(requires_grad)
    tensor.grad = gradient
    vars(tensor).update(attributes)
    return tensor


def _parameter(*parts: Any) -> torch.nn.Parameter:
    tensor = _tensor(*parts)
    parameter = torch.nn.Parameter(tensor.detach(), tensor.requires_grad)
    parameter.grad = tensor.grad
    vars(parameter).update(vars(tensor))
    return parameter


_LAYOUT = (
    *(np.ndarray, torch.dtype, torch.Size, list, _TENSOR_OR_NONE),
    *(torch.device, bool, _TENSOR_OR_NONE, dict),
)
define("torch:Tensor", torch.Tensor, _parts, _tensor, *_LAYOUT)
define("torch:Parameter", torch.nn.Parameter, _parts, _parameter, *_LAYOUT)
define("torch:dtype", torch.dtype, lambda dtype: [str(dtype)], _dtype, str)
define("torch:device", torch.device, lambda device: [str(device)], torch.device, str)
define("torch:Size", torch.Size, lambda size: [list(size)], torch.Size, list)
