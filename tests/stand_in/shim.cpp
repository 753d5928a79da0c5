// Runs a CUDA kernel's source, which KERNEL names, on the CPU. Each thread of a block is a fibre.
//
// A warp runs to its next barrier before another starts, and the order of the warps and of their
// lanes changes from one to the next. So a missing barrier gives a wrong answer, as does reading shared
// memory that was never written, which holds NaN.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __shared__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __expf expf
#define __logf logf
#define __popc __builtin_popcount
using std::min;

struct alignas(16) float4 {
    float x, y, z, w;
};
static struct {
    int x;
} threadIdx, blockIdx, gridDim;
float4 shared_memory[(TILE_BYTES + 15) / 16];

namespace shim {
enum State { READY, IN_WARP, AT_BARRIER, DONE };
struct Fibre {
    jmp_buf place;
    State state;
    unsigned turn; // its warp operations so far
    bool exists;
    char stack[1 << 16];
};
static Fibre fibres[1024];
static jmp_buf scheduler;
static std::function<void()> body;
static unsigned offers[2][32][6]; // two sets, as a lane may offer again before the others have read

static void fail(const char *message) { fprintf(stderr, "shim: %s\n", message), abort(); }

static void pause(State state) {
    Fibre &own = fibres[threadIdx.x];
    own.state = state;
    if (!_setjmp(own.place)) _longjmp(scheduler, 1);
}

static void live() {
    for (;;) body(), pause(DONE);
}

static void resume(int thread) {
    Fibre &fibre = fibres[threadIdx.x = thread];
    if (_setjmp(scheduler)) return;
    if (fibre.exists) _longjmp(fibre.place, 1);
    static ucontext_t start;
    getcontext(&start);
    start.uc_stack = {fibre.stack, 0, sizeof fibre.stack};
    makecontext(&start, live, 0);
    fibre.exists = true;
    setcontext(&start);
}

static State run_warp(int first, bool backwards) {
    for (;;) {
        for (int lane = 0; lane < 32; lane++) resume(first + (backwards ? 31 - lane : lane));
        for (int lane = 1; lane < 32; lane++)
            if (fibres[first + lane].state != fibres[first].state) fail("a warp has diverged");
        if (fibres[first].state != IN_WARP) return fibres[first].state;
    }
}

static void run_block(int threads) {
    static unsigned long long dice = 1;
    memset(shared_memory, 0xff, sizeof shared_memory);
    for (State state = READY; state != DONE;) {
        const bool backwards = (dice = dice * 6364136223846793005ull + 1) >> 63;
        for (int at = 0; at < threads; at += 32) {
            const State own = run_warp(backwards ? threads - 32 - at : at, backwards);
            if (at && own != state) fail("only some warps have reached a barrier");
            state = own;
        }
    }
}

// Every lane's offer.
static const unsigned (*exchange(std::initializer_list<unsigned> own))[6] {
    auto set = offers[fibres[threadIdx.x].turn++ % 2];
    std::copy(own.begin(), own.end(), set[threadIdx.x % 32]);
    pause(IN_WARP);
    return set;
}

template <typename... T, size_t... I>
static void call(void (*kernel)(T...), void **arguments, std::index_sequence<I...>) {
    kernel(*(T *)arguments[I]...);
}

template <typename... T>
static void launch(void (*kernel)(T...), int blocks, int threads, void **arguments, int *sizes) {
    const size_t wanted[] = {sizeof(T)..., 0};
    if (!std::equal(wanted, std::end(wanted), sizes)) fail("the arguments do not fit the kernel");
    body = [=] { call(kernel, arguments, std::index_sequence_for<T...>()); };
    for (blockIdx.x = 0, gridDim.x = blocks; blockIdx.x < blocks; blockIdx.x++) run_block(threads);
}
} // namespace shim

static unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
static float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
static float4 __ldcg(const float4 *from) { return *from; }
template <typename T> static void atomicAdd(T *to, T value) { *to += value; }
static void __syncthreads() { shim::pause(shim::AT_BARRIER); }
static void __syncwarp() { shim::exchange({}); }

static unsigned __ballot_sync(unsigned, bool vote) {
    const auto votes = shim::exchange({vote});
    unsigned all = 0;
    for (int lane = 0; lane < 32; lane++) all |= votes[lane][0] << lane;
    return all;
}

static float __shfl_xor_sync(unsigned, float value, int mask) {
    const auto values = shim::exchange({__float_as_uint(value)});
    return __uint_as_float(values[(threadIdx.x % 32) ^ mask][0]);
}

// mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32, with PTX's layout of the fragments.
static void multiply(float sums[4], const unsigned a[4], const unsigned b[2]) {
    const auto lanes = shim::exchange({a[0], a[1], a[2], a[3], b[0], b[1]});
    for (int c = 0; c < 4; c++) {
        const int row = threadIdx.x % 32 / 4 + c / 2 * 8, column = threadIdx.x % 4 * 2 + c % 2;
        for (int k = 0; k < 8; k++) {
            const unsigned left = lanes[row % 8 * 4 + k % 4][row / 8 + k / 4 * 2];
            const unsigned right = lanes[column * 4 + k % 4][4 + k / 4];
            sums[c] += __uint_as_float(left & ~0x1fffu) * __uint_as_float(right & ~0x1fffu);
        }
    }
}

#include KERNEL

#define LAUNCHER(kernel)                                                                       \
    extern "C" void launch_##kernel(int blocks, int threads, void **arguments, int *sizes) { \
        shim::launch(kernel, blocks, threads, arguments, sizes);                               \
    }
LAUNCHER(subsample)
LAUNCHER(train)
