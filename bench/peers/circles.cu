// Circles by hand: a counting sort into cells, then a walk over nine runs of cells, replayed as a graph.
//
//     peer WIDTH STEPS ROUNDS BEFORE AFTER
//
// Reads agents from BEFORE and writes them to AFTER one step later. Prints the median microseconds of a step with
// one launch for each step, and with one launch for all.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cub/device/device_scan.cuh>
#include <vector>

constexpr float RADIUS = 2.0f;

static void require(bool holds, const char* complaint) {
    if (holds) return;
    fprintf(stderr, "CUDA peer: %s\n", complaint);
    exit(1);
}

static void ok(cudaError_t status) { require(status == cudaSuccess, cudaGetErrorString(status)); }

template <class T> static T* allocate(size_t count) {
    T* memory;
    ok(cudaMalloc(&memory, count * sizeof(T)));
    return memory;
}

__device__ int3 cell_of(float4 agent, int cells) {
    auto along = [=](float x) { return min(max(int(x * (1 / RADIUS)), 0), cells - 1); };
    return {along(agent.x), along(agent.y), along(agent.z)};
}

__device__ int number_of(float4 agent, int cells) {
    int3 cell = cell_of(agent, cells);
    return (cell.z * cells + cell.y) * cells + cell.x;
}

__global__ void count(const float4* __restrict__ agents, int* tallies, int* ranks, int total, int cells) {
    int self = blockIdx.x * blockDim.x + threadIdx.x;
    if (self < total) ranks[self] = atomicAdd(&tallies[number_of(agents[self], cells)], 1);
}

__global__ void scatter(const float4* __restrict__ agents, const int* __restrict__ starts,
                        const int* __restrict__ ranks, float4* sorted, int total, int cells) {
    int self = blockIdx.x * blockDim.x + threadIdx.x;
    if (self >= total) return;
    float4 agent = agents[self];
    sorted[starts[number_of(agent, cells)] + ranks[self]] = agent;
}

__global__ void advance(const float4* __restrict__ sorted, const int* __restrict__ starts, float4* agents, int total,
                        int cells) {
    int self = blockIdx.x * blockDim.x + threadIdx.x;
    if (self >= total) return;
    float4 agent = sorted[self];
    int3 cell = cell_of(agent, cells);
    int left = max(cell.x - 1, 0), right = min(cell.x + 2, cells);
    float3 pull = {};
    float near = 0;
    for (int z = max(cell.z - 1, 0); z < min(cell.z + 2, cells); z++) {
        for (int y = max(cell.y - 1, 0); y < min(cell.y + 2, cells); y++) {
            int row = (z * cells + y) * cells, end = starts[row + right];
            for (int slot = starts[row + left]; slot < end; slot++) {
                float4 other = sorted[slot];
                float dx = other.x - agent.x, dy = other.y - agent.y, dz = other.z - agent.z;
                float squared = dx * dx + dy * dy + dz * dz;
                if (squared > 0 && squared < RADIUS * RADIUS) {
                    float inverse = rsqrtf(squared);
                    float strength = inverse * __sinf(squared * inverse * (-2 * 3.141f / RADIUS));
                    pull = {pull.x + dx * strength, pull.y + dy * strength, pull.z + dz * strength};
                    near += 1;
                }
            }
        }
    }
    float scale = 0.05f / fmaxf(near, 1);
    agents[self] = {agent.x + pull.x * scale, agent.y + pull.y * scale, agent.z + pull.z * scale, agent.w};
}

int main(int argc, char** argv) {
    require(argc == 6, "usage: peer WIDTH STEPS ROUNDS BEFORE AFTER");
    int width = atoi(argv[1]), steps = atoi(argv[2]), rounds = atoi(argv[3]);
    int total = width * width * width, cells = int(ceilf(width / RADIUS)), bins = cells * cells * cells + 1;
    size_t bytes = total * sizeof(float4), scan_bytes = 0;
    std::vector<float4> before(total), after(total);
    FILE* input = fopen(argv[4], "rb");
    require(input && fread(before.data(), 1, bytes, input) == bytes, "cannot read the agents");

    float4 *agents = allocate<float4>(total), *sorted = allocate<float4>(total);
    int *tallies = allocate<int>(bins), *starts = allocate<int>(bins), *ranks = allocate<int>(total);
    ok(cub::DeviceScan::ExclusiveSum(nullptr, scan_bytes, tallies, starts, bins));
    char* scan_space = allocate<char>(scan_bytes);
    cudaStream_t stream;
    ok(cudaStreamCreate(&stream));

    auto capture = [&](int steps) {
        cudaGraph_t graph;
        cudaGraphExec_t replay;
        ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        for (int step = 0; step < steps; step++) {
            ok(cudaMemsetAsync(tallies, 0, bins * sizeof(int), stream));
            count<<<(total + 255) / 256, 256, 0, stream>>>(agents, tallies, ranks, total, cells);
            ok(cub::DeviceScan::ExclusiveSum(scan_space, scan_bytes, tallies, starts, bins, stream));
            scatter<<<(total + 255) / 256, 256, 0, stream>>>(agents, starts, ranks, sorted, total, cells);
            advance<<<(total + 127) / 128, 128, 0, stream>>>(sorted, starts, agents, total, cells);
        }
        ok(cudaStreamEndCapture(stream, &graph));
        ok(cudaGraphInstantiate(&replay, graph, 0));
        return replay;
    };
    auto run_from_start = [&](cudaGraphExec_t graph, int launches) {
        ok(cudaMemcpy(agents, before.data(), bytes, cudaMemcpyHostToDevice));
        ok(cudaDeviceSynchronize());
        auto start = std::chrono::steady_clock::now();
        for (int launch = 0; launch < launches; launch++) ok(cudaGraphLaunch(graph, stream));
        ok(cudaStreamSynchronize(stream));
        return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count();
    };
    cudaGraphExec_t one = capture(1), all = capture(steps);

    run_from_start(one, 1);
    ok(cudaMemcpy(after.data(), agents, bytes, cudaMemcpyDeviceToHost));
    FILE* output = fopen(argv[5], "wb");
    require(output && fwrite(after.data(), 1, bytes, output) == bytes && !fclose(output), "cannot write the agents");

    for (double warm = 0; warm < 300e3;) warm += run_from_start(all, 1);
    for (auto [graph, launches] : {std::pair(one, steps), std::pair(all, 1)}) {
        std::vector<double> times;
        for (int round = 0; round < rounds; round++) times.push_back(run_from_start(graph, launches) / steps);
        std::sort(times.begin(), times.end());
        printf("%f\n", times[rounds / 2]);
    }
}
