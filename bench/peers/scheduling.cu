// The scheduling cases as CUDA graphs. Prints case, contestant and median microseconds.
//
//     peer [CASE...]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <vector>

constexpr int WIDTH = 256;
constexpr size_t BYTES = WIDTH * sizeof(float);

static void ok(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(status));
    exit(1);
}

__global__ void add_one(float* values) { values[blockIdx.x * WIDTH + threadIdx.x] += 1.0f; }

static std::vector<float> ramps(int count) {
    std::vector<float> values(count * WIDTH);
    for (size_t i = 0; i < values.size(); i++) values[i] = i % WIDTH;
    return values;
}

static void check(const std::vector<float>& values, int added) {
    for (size_t i = 0; i < values.size(); i++) {
        if (values[i] == i % WIDTH + added) continue;
        fprintf(stderr, "CUDA: element %zu is %g after adding %d\n", i, values[i], added);
        exit(1);
    }
}

static cudaGraphNode_t add_kernel(cudaGraph_t graph, cudaGraphNode_t after, float* values, int blocks = 1) {
    void* arguments[] = {&values};
    cudaKernelNodeParams params = {(void*)add_one, dim3(blocks), dim3(WIDTH), 0, arguments, nullptr};
    cudaGraphNode_t node;
    ok(cudaGraphAddKernelNode(&node, graph, after ? &after : nullptr, after ? 1 : 0, &params));
    return node;
}

// Launches the graph `steps` times between `before` and `after`, and times all but the first fifth.
static void time_graph(const char* name, const char* contestant, cudaGraph_t graph, int steps,
                       std::function<void()> before, std::function<void()> after = [] {}) {
    cudaStream_t stream;
    cudaGraphExec_t launchable;
    ok(cudaStreamCreate(&stream));
    ok(cudaGraphInstantiate(&launchable, graph, 0));
    std::vector<double> times;
    for (int step = 0; step < steps; step++) {
        auto start = std::chrono::steady_clock::now();
        before();
        ok(cudaGraphLaunch(launchable, stream));
        ok(cudaStreamSynchronize(stream));
        after();
        std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
        if (step >= steps / 5) times.push_back(time.count());
    }
    std::sort(times.begin(), times.end());
    printf("%s\t%s\t%f\n", name, contestant, times[times.size() / 2]);
}

static void roundtrip(const char* name, bool in_host_memory) {
    float *pinned, *device;
    ok(cudaMallocHost(&pinned, BYTES));
    ok(cudaMalloc(&device, BYTES));
    cudaGraph_t graph;
    ok(cudaGraphCreate(&graph, 0));
    if (in_host_memory) {
        add_kernel(graph, nullptr, pinned);
    } else {
        cudaGraphNode_t up, down;
        ok(cudaGraphAddMemcpyNode1D(&up, graph, nullptr, 0, device, pinned, BYTES, cudaMemcpyHostToDevice));
        cudaGraphNode_t kernel = add_kernel(graph, up, device);
        ok(cudaGraphAddMemcpyNode1D(&down, graph, &kernel, 1, pinned, device, BYTES, cudaMemcpyDeviceToHost));
    }
    const int steps = 1500;
    std::vector<float> values = ramps(1);
    time_graph(
        name, "CUDA graph", graph, steps, [&] { memcpy(pinned, values.data(), BYTES); },
        [&] { memcpy(values.data(), pinned, BYTES); });
    check(values, steps);
}

// Batched by hand, one kernel does a link of all the chains. With `writes`, the host first writes the first tensor.
static void chains(const char* name, int count, int length, bool batched, bool writes = false) {
    std::vector<float> values = ramps(count), first = ramps(1);
    float *pinned, *device;
    ok(cudaMallocHost(&pinned, BYTES));
    ok(cudaMalloc(&device, count * BYTES));
    ok(cudaMemcpy(device, values.data(), count * BYTES, cudaMemcpyHostToDevice));
    ok(cudaDeviceSynchronize());
    cudaGraph_t graph;
    ok(cudaGraphCreate(&graph, 0));
    cudaGraphNode_t up = nullptr;
    if (writes) ok(cudaGraphAddMemcpyNode1D(&up, graph, nullptr, 0, device, pinned, BYTES, cudaMemcpyHostToDevice));
    const int blocks = batched ? count : 1;
    for (int chain = 0; chain < count; chain += blocks) {
        cudaGraphNode_t last = chain == 0 ? up : nullptr;
        for (int link = 0; link < length; link++) last = add_kernel(graph, last, device + chain * WIDTH, blocks);
    }
    const int steps = batched ? 1500 : 120;
    time_graph(name, batched ? "CUDA batched by hand" : "CUDA graph", graph, steps, [&] {
        if (writes) memcpy(pinned, first.data(), BYTES);
    });
    ok(cudaMemcpy(values.data(), device, count * BYTES, cudaMemcpyDeviceToHost));
    check(std::vector<float>(values.begin(), values.begin() + WIDTH), (writes ? 1 : steps) * length);
    check(std::vector<float>(values.begin() + WIDTH, values.end()), steps * length);
}

int main(int argc, char** argv) {
    auto is_chosen = [&](const char* name) {
        return argc == 1 || std::any_of(argv + 1, argv + argc, [&](const char* word) { return strstr(name, word); });
    };
    ok(cudaSetDeviceFlags(cudaDeviceScheduleSpin));
    if (is_chosen("roundtrip")) roundtrip("roundtrip", false);
    if (is_chosen("roundtrip in host memory")) roundtrip("roundtrip in host memory", true);
    if (is_chosen("chain")) chains("chain", 1, 1000, false);
    for (bool batched : {false, true}) {
        if (is_chosen("wide")) chains("wide", 1000, 1, batched);
        if (is_chosen("islands")) chains("islands", 100, 10, batched);
        if (is_chosen("wide with a write")) chains("wide with a write", 1000, 1, batched, true);
    }
}
