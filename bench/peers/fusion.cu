// The chains and conjugate gradients of bench/src/bin/fusion as CUDA graphs. Prints case, contestant and median
// microseconds, and checks every result.
//
//     peer [CASE...]
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include <cub/block/block_reduce.cuh>
#include <cub/device/device_reduce.cuh>

constexpr int BLOCK = 256, LINKS = 1000, ITERATIONS = 50;

static cudaStream_t stream;
static std::vector<std::string> words;

static void ok(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    exit(1);
}

static bool is_chosen(const std::string& name) {
    for (const std::string& word : words) {
        if (name.find(word) != std::string::npos) return true;
    }
    return words.empty();
}

static float* allocate(size_t count) {
    float* memory;
    ok(cudaMalloc(&memory, count * sizeof(float)));
    return memory;
}

// Fails unless each value is as expected, within `tolerance` times the largest expected value.
static void check(const std::string& name, const float* device, const std::vector<float>& expected, float tolerance) {
    std::vector<float> found(expected.size());
    ok(cudaMemcpy(found.data(), device, found.size() * sizeof(float), cudaMemcpyDeviceToHost));
    float allowed = tolerance * *std::max_element(expected.begin(), expected.end());
    for (size_t i = 0; i < found.size(); i++) {
        if (std::fabs(found[i] - expected[i]) <= allowed) continue;
        fprintf(stderr, "CUDA: in %s, element %zu is %g, not %g\n", name.c_str(), i, found[i], expected[i]);
        exit(1);
    }
}

// Captures what `record` launches, replays it until the clock is up and then `steps` times more, and gives the number
// of all replays.
template <class Record>
static int time_graph(const std::string& name, const char* contestant, int steps, Record record) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    record();
    ok(cudaStreamEndCapture(stream, &graph));
    ok(cudaGraphInstantiate(&replay, graph, 0));
    int replays = 0;
    auto run = [&] {
        auto start = std::chrono::steady_clock::now();
        ok(cudaGraphLaunch(replay, stream));
        ok(cudaStreamSynchronize(stream));
        replays++;
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    };
    for (double warm = 0; warm < 80e3;) warm += run();
    std::vector<double> times;
    for (int step = 0; step < steps; step++) times.push_back(run());
    std::sort(times.begin(), times.end());
    printf("%s\t%s\t%f\n", name.c_str(), contestant, times[times.size() / 2]);
    ok(cudaGraphExecDestroy(replay));
    ok(cudaGraphDestroy(graph));
    return replays;
}

__device__ unsigned own_index() { return blockIdx.x * BLOCK + threadIdx.x; }

__global__ void fill(float* values, float value) { values[own_index()] = value; }

// The chains.

template <int AMOUNT> __global__ void add(float* values) { values[threadIdx.x] += AMOUNT; }

static void chain(const std::string& name, int kernels) {
    if (!is_chosen(name)) return;
    void (*adds[])(float*) = {add<1>, add<2>, add<3>, add<4>, add<5>, add<6>, add<7>, add<8>};
    float* values = allocate(BLOCK);
    fill<<<1, BLOCK, 0, stream>>>(values, 0.0f);
    ok(cudaStreamSynchronize(stream));
    int added = 0;
    int replays = time_graph(name, "CUDA graph", 75, [&] {
        for (int link = 0; link < LINKS; link++) {
            void* arguments[] = {&values};
            ok(cudaLaunchKernel((const void*)adds[link % kernels], dim3(1), dim3(BLOCK), arguments, 0, stream));
            added += link % kernels + 1;
        }
    });
    check(name, values, std::vector<float>(BLOCK, float(added * replays)), 0);
    ok(cudaFree(values));
}

// Conjugate gradients, with a kernel for each of tickgraph's dispatches.

template <unsigned N> __device__ float poisson(const float* __restrict__ p, unsigned i) {
    unsigned a = i % N, b = i / N;
    return 4 * p[i] - (a > 0 ? p[i - 1] : 0) - (a < N - 1 ? p[i + 1] : 0) - (b > 0 ? p[i - N] : 0) -
           (b < N - 1 ? p[i + N] : 0);
}

template <unsigned N> __global__ void apply_matrix(float* __restrict__ q, const float* __restrict__ p) {
    q[own_index()] = poisson<N>(p, own_index());
}

__global__ void multiply(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ product) {
    product[own_index()] = a[own_index()] * b[own_index()];
}

__global__ void do_x(float* __restrict__ x, const float* __restrict__ p, const float* rr, const float* pq) {
    x[own_index()] += *rr / *pq * p[own_index()];
}

__global__ void do_r(float* __restrict__ r, const float* __restrict__ q, const float* rr, const float* pq) {
    r[own_index()] -= *rr / *pq * q[own_index()];
}

__global__ void do_p(float* __restrict__ p, const float* __restrict__ r, const float* rr, const float* next) {
    p[own_index()] = r[own_index()] + *next / *rr * p[own_index()];
}

// The same, fused by hand into `apply_and_dot`, `step_and_dot` and `do_p`. Each sum has its own zeroed total. The
// blocks loop over the cells, so that few of them meet at that total.

__device__ void add_to_total(float* total, float own) {
    using Sum = cub::BlockReduce<float, BLOCK>;
    __shared__ Sum::TempStorage storage;
    float sum = Sum(storage).Sum(own);
    if (threadIdx.x == 0) atomicAdd(total, sum);
}

__global__ void start_and_dot(float* x, float* r, float* p, float* rr, unsigned cells) {
    float own = 0;
    for (unsigned i = own_index(); i < cells; i += gridDim.x * BLOCK) {
        x[i] = 0;
        r[i] = 1;
        p[i] = 1;
        own += 1;
    }
    add_to_total(rr, own);
}

template <unsigned N> __global__ void apply_and_dot(float* __restrict__ q, const float* __restrict__ p, float* pq) {
    float own = 0;
    for (unsigned i = own_index(); i < N * N; i += gridDim.x * BLOCK) {
        float applied = poisson<N>(p, i);
        q[i] = applied;
        own += p[i] * applied;
    }
    add_to_total(pq, own);
}

__global__ void step_and_dot(float* __restrict__ x, float* __restrict__ r, const float* __restrict__ p,
                             const float* __restrict__ q, const float* rr, const float* pq, float* next,
                             unsigned cells) {
    float alpha = *rr / *pq, own = 0;
    for (unsigned i = own_index(); i < cells; i += gridDim.x * BLOCK) {
        float residual = r[i] - alpha * q[i];
        x[i] += alpha * p[i];
        r[i] = residual;
        own += residual * residual;
    }
    add_to_total(next, own);
}

// The same iterations in double, on a corner of the grid. conjugate_gradients.rs says why that is enough.
static std::vector<float> solution(int side) {
    const int corner = std::min(side / 2, ITERATIONS + 2), last = corner - 1, cells = corner * corner;
    std::vector<double> x(cells, 0.0), r(cells, 1.0), p(cells, 1.0), q(cells);
    auto copies = [&](int position) { return position < last ? 2.0 : double(side - 2 * last); };
    auto dot = [&](const std::vector<double>& a, const std::vector<double>& b) {
        double sum = 0;
        for (int i = 0; i < cells; i++) sum += copies(i % corner) * copies(i / corner) * a[i] * b[i];
        return sum;
    };
    auto neighbours = [&](int i, int position, int stride) {
        return (position > 0 ? p[i - stride] : 0.0) + (position < last ? p[i + stride] : p[i]);
    };
    for (int iteration = 0; iteration < ITERATIONS; iteration++) {
        for (int i = 0; i < cells; i++) {
            q[i] = 4 * p[i] - neighbours(i, i % corner, 1) - neighbours(i, i / corner, corner);
        }
        double rr = dot(r, r), alpha = rr / dot(p, q);
        for (int i = 0; i < cells; i++) {
            x[i] += alpha * p[i];
            r[i] -= alpha * q[i];
        }
        double beta = dot(r, r) / rr;
        for (int i = 0; i < cells; i++) p[i] = r[i] + beta * p[i];
    }
    auto folded = [&](int position) { return std::min(std::min(position, side - 1 - position), last); };
    std::vector<float> whole(side * side);
    for (int i = 0; i < side * side; i++) whole[i] = float(x[folded(i / side) * corner + folded(i % side)]);
    return whole;
}

template <unsigned N> static void conjugate_gradients(int steps) {
    const std::string name = "cg " + std::to_string(N) + "²";
    if (!is_chosen(name)) return;
    const int cells = N * N, blocks = cells / BLOCK, sums = 2 * ITERATIONS + 1;
    const std::vector<float> expected = solution(N);
    const float tolerance = 5e-6f * N;
    float *x = allocate(cells), *r = allocate(cells), *p = allocate(cells), *q = allocate(cells), *t = allocate(cells);
    float* totals = allocate(sums);
    size_t sum_bytes = 0;
    ok(cub::DeviceReduce::Sum(nullptr, sum_bytes, t, totals, cells));
    float* sum_space = allocate(sum_bytes / sizeof(float) + 1);

    time_graph(name, "CUDA graph", steps, [&] {
        float *pq = totals, *rr = totals + 32, *next = totals + 64;
        auto dot = [&](const float* a, const float* b, float* total) {
            multiply<<<blocks, BLOCK, 0, stream>>>(a, b, t);
            ok(cub::DeviceReduce::Sum(sum_space, sum_bytes, t, total, cells, stream));
        };
        fill<<<blocks, BLOCK, 0, stream>>>(x, 0.0f);
        fill<<<blocks, BLOCK, 0, stream>>>(r, 1.0f);
        fill<<<blocks, BLOCK, 0, stream>>>(p, 1.0f);
        dot(r, r, rr);
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            apply_matrix<N><<<blocks, BLOCK, 0, stream>>>(q, p);
            dot(p, q, pq);
            do_x<<<blocks, BLOCK, 0, stream>>>(x, p, rr, pq);
            do_r<<<blocks, BLOCK, 0, stream>>>(r, q, rr, pq);
            dot(r, r, next);
            do_p<<<blocks, BLOCK, 0, stream>>>(p, r, rr, next);
            std::swap(rr, next);
        }
    });
    check(name, x, expected, tolerance);

    int processors = 0;
    ok(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    const int resident = std::min(blocks, 8 * processors);
    time_graph(name, "CUDA fused by hand", steps, [&] {
        ok(cudaMemsetAsync(totals, 0, sums * sizeof(float), stream));
        start_and_dot<<<resident, BLOCK, 0, stream>>>(x, r, p, totals, cells);
        for (int iteration = 0; iteration < ITERATIONS; iteration++) {
            float *rr = totals + 2 * iteration, *pq = rr + 1, *next = rr + 2;
            apply_and_dot<N><<<resident, BLOCK, 0, stream>>>(q, p, pq);
            step_and_dot<<<resident, BLOCK, 0, stream>>>(x, r, p, q, rr, pq, next, cells);
            do_p<<<blocks, BLOCK, 0, stream>>>(p, r, rr, next);
        }
    });
    check(name + " fused by hand", x, expected, tolerance);
    for (float* memory : {x, r, p, q, t, totals, sum_space}) ok(cudaFree(memory));
}

int main(int argc, char** argv) {
    words.assign(argv + 1, argv + argc);
    ok(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
    ok(cudaStreamCreate(&stream));
    // A graph has no loop to roll, so the first two are the same.
    chain("chain as a repeat", 1);
    chain("chain written out", 1);
    chain("chain of 8 shaders", 8);
    conjugate_gradients<32>(101);
    conjugate_gradients<64>(101);
    conjugate_gradients<256>(101);
    conjugate_gradients<1024>(51);
    conjugate_gradients<4096>(11);
}
