// CUB's sum, exclusive scan and pair sort, on the data of bench/src/bin/blocks.rs. Prints each case and its median
// microseconds, and checks every result.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

constexpr int ELEMENTS = 1 << 26, PAIRS = 1 << 24, ROUNDS = 51;
using Words = std::vector<unsigned>;

static void require(bool holds, const char* complaint) {
    if (holds) return;
    fprintf(stderr, "CUB: %s\n", complaint);
    exit(1);
}

#define OK(call) { cudaError_t status = call; require(status == cudaSuccess, cudaGetErrorString(status)); }

static unsigned scrambled(unsigned position) {
    unsigned long long product = (position + 1ull) * 0x9e3779b97f4a7c15ull;
    return (product ^ product >> 32) * 0xd6e8feb86659fd93ull >> 32;
}

static unsigned* upload(const Words& words) {
    unsigned* copy;
    OK(cudaMalloc(&copy, 4 * words.size()));
    OK(cudaMemcpy(copy, words.data(), 4 * words.size(), cudaMemcpyHostToDevice));
    return copy;
}

static Words download(const unsigned* words, size_t len) {
    Words copy(len);
    OK(cudaMemcpy(copy.data(), words, 4 * len, cudaMemcpyDeviceToHost));
    return copy;
}

// Runs are queued back to back, so that no time includes a wait for the host to launch a kernel.
template <typename Run> static void report(const char* name, Run run) {
    void* scratch = nullptr;
    size_t bytes = 0;
    OK(run(scratch, bytes));
    OK(cudaMalloc(&scratch, bytes));
    auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(600);
    while (std::chrono::steady_clock::now() < warm) {
        OK(run(scratch, bytes));
        OK(cudaDeviceSynchronize());
    }
    cudaEvent_t events[ROUNDS + 1];
    for (auto& event : events) OK(cudaEventCreate(&event));
    for (auto event : events) {
        OK(run(scratch, bytes));
        OK(cudaEventRecord(event));
    }
    OK(cudaDeviceSynchronize());
    std::vector<float> times(ROUNDS);
    for (int round = 0; round < ROUNDS; round++) {
        OK(cudaEventElapsedTime(&times[round], events[round], events[round + 1]));
    }
    std::sort(times.begin(), times.end());
    printf("%s %.1f\n", name, 1e3 * times[ROUNDS / 2]);
    OK(cudaFree(scratch));
}

int main() {
    Words x(ELEMENTS), positions(PAIRS);
    for (int i = 0; i < ELEMENTS; i++) x[i] = scrambled(i);
    for (int i = 0; i < PAIRS; i++) positions[i] = i;
    unsigned *input = upload(x), *out = upload(x), *values = upload(positions), *sorted_values = upload(positions);

    report("sum", [&](void* scratch, size_t& bytes) {
        return cub::DeviceReduce::Sum(scratch, bytes, input, out, ELEMENTS);
    });
    unsigned total = download(out, 1)[0], sum = 0;
    report("scan", [&](void* scratch, size_t& bytes) {
        return cub::DeviceScan::ExclusiveSum(scratch, bytes, input, out, ELEMENTS);
    });
    Words sums = download(out, ELEMENTS);
    for (int i = 0; i < ELEMENTS; sum += x[i++]) require(sums[i] == sum, "the scan is wrong");
    require(total == sum, "the sum is wrong");

    report("sort", [&](void* scratch, size_t& bytes) {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, input, out, values, sorted_values, PAIRS);
    });
    Words keys = download(out, PAIRS), from = download(sorted_values, PAIRS);
    for (int i = 0; i < PAIRS; i++) {
        bool rises = i == 0 || std::make_pair(keys[i - 1], from[i - 1]) < std::make_pair(keys[i], from[i]);
        require(rises && from[i] < PAIRS && keys[i] == x[from[i]], "the sort is wrong");
    }
}
