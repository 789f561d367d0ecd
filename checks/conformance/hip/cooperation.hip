// Work-items that share data: LDS, shuffles, atomics, device globals and printf.

#include "check.h"

constexpr unsigned GROUPS = 6, GROUP = 256, ITEMS = GROUPS * GROUP;

__global__ void sum_groups(uint64_t *sums) {
  __shared__ uint64_t partial[GROUP];
  partial[threadIdx.x] = noise(item());
  for (unsigned stride = GROUP / 2; stride > 0; stride /= 2) {
    __syncthreads();
    if (threadIdx.x < stride) partial[threadIdx.x] += partial[threadIdx.x + stride];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = partial[0];
}

void lds_reduction() {
  Array<uint64_t> sums(GROUPS);
  sum_groups<<<GROUPS, GROUP>>>(sums.device);
  sums.download();
  for (unsigned i = 0; i < ITEMS; i++) sums.host[i / GROUP] -= noise(i);
  for (unsigned group = 0; group < GROUPS; group++) EXPECT(sums.host[group] == 0);
}

__global__ void multiply(const float *a, const float *b, float *product, unsigned size) {
  extern __shared__ float tiles[];
  unsigned side = blockDim.x, x = threadIdx.x, y = threadIdx.y, column = blockIdx.x * side + x, row = blockIdx.y * side + y;
  float *left = tiles, *right = tiles + side * side, sum = 0;
  for (unsigned start = 0; start < size; start += side) {
    left[y * side + x] = a[row * size + start + x];
    right[y * side + x] = b[(start + y) * size + column];
    __syncthreads();
    for (unsigned k = 0; k < side; k++) sum += left[y * side + k] * right[k * side + x];
    __syncthreads();
  }
  product[row * size + column] = sum;
}

void tiled_product() {
  constexpr unsigned SIZE = 48, SIDE = 16;
  Array<float> a(SIZE * SIZE), b(SIZE * SIZE), product(SIZE * SIZE);
  for (unsigned i = 0; i < SIZE * SIZE; i++) a.host[i] = noise(i) % 19, b.host[i] = noise(~i) % 23;
  a.upload(), b.upload();
  multiply<<<dim3(3, 3), dim3(SIDE, SIDE), 2 * SIDE * SIDE * sizeof(float)>>>(a.device, b.device, product.device, SIZE);
  product.download();
  for (unsigned i = 0; i < SIZE * SIZE; i++) {
    float sum = 0;
    for (unsigned k = 0; k < SIZE; k++) sum += a.host[i / SIZE * SIZE + k] * b.host[k * SIZE + i % SIZE];
    EXPECT(product.host[i] == sum);
  }
}

struct Lane {
  uint32_t width, prefix, neighbour, first, voters;
  uint64_t ballot;
};

__global__ void exchange(Lane *lanes) {
  uint32_t own = noise(item()) % 1000, prefix = own;
  for (int step = 1; step < warpSize; step *= 2) {
    uint32_t below = __shfl_up(prefix, step);
    if (threadIdx.x % warpSize >= step) prefix += below;
  }
  lanes[item()] = {(uint32_t)warpSize, prefix, __shfl_xor(own, 5), __shfl(own, 0), (uint32_t)__syncthreads_count(own < 500), __ballot(own & 1)};
}

void shuffles() {
  Array<Lane> lanes(GROUP);
  exchange<<<1, GROUP>>>(lanes.device);
  uint32_t width = lanes.download()->width, voters = 0;
  EXPECT(width == 32 || width == 64);
  auto own = [](unsigned i) { return (uint32_t)(noise(i) % 1000); };
  for (unsigned i = 0; i < GROUP; i++) voters += own(i) < 500;
  for (unsigned i = 0; i < GROUP; i++) {
    unsigned first = i / width * width, prefix = 0;
    uint64_t ballot = 0;
    for (unsigned k = first; k <= i; k++) prefix += own(k);
    for (unsigned k = 0; k < width; k++) ballot |= (uint64_t)(own(first + k) & 1) << k;
    Lane lane = lanes.host[i];
    EXPECT(lane.prefix == prefix && lane.neighbour == own(i ^ 5) && lane.first == own(first));
    EXPECT(lane.voters == voters && lane.ballot == ballot);
  }
}

struct Totals {
  unsigned histogram[16], bits, by_swapping;
  int least;
  unsigned long long sum, greatest;
  float halves;
  double quarters;
};

__global__ void tally(Totals *totals) {
  __shared__ unsigned histogram[16];
  uint64_t value = noise(item());
  if (threadIdx.x < 16) histogram[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&histogram[value % 16], 1);
  atomicXor(&totals->bits, (unsigned)value);
  atomicMin(&totals->least, (int)value);
  atomicAdd(&totals->sum, (unsigned long long)value);
  atomicMax(&totals->greatest, (unsigned long long)value);
  atomicAdd(&totals->halves, 0.5f);
  atomicAdd(&totals->quarters, 0.25);
  if (value % 8 == 0)
    for (unsigned seen = 0, found; (found = atomicCAS(&totals->by_swapping, seen, seen + 3)) != seen;) seen = found;
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&totals->histogram[threadIdx.x], histogram[threadIdx.x]);
}

void atomics() {
  Array<Totals> totals(1);
  Totals expected;
  memset(&expected, 0, sizeof expected);
  tally<<<GROUPS, GROUP>>>(totals.device);
  for (unsigned i = 0; i < ITEMS; i++) {
    uint64_t value = noise(i);
    expected.histogram[value % 16]++, expected.bits ^= value, expected.sum += value;
    expected.by_swapping += value % 8 == 0 ? 3 : 0;
    if ((int)value < expected.least) expected.least = value;
    if (value > expected.greatest) expected.greatest = value;
  }
  expected.halves = ITEMS * 0.5f, expected.quarters = ITEMS * 0.25;
  EXPECT(memcmp(totals.download(), &expected, sizeof expected) == 0);
}

__device__ unsigned counter = 40;
__device__ unsigned table[64];
__device__ unsigned *table_end = table + 64;
__constant__ unsigned weights[4];

__global__ void use_globals() {
  table_end[-1 - (int)threadIdx.x] += weights[threadIdx.x % 4] * threadIdx.x;
  atomicAdd(&counter, 1);
}

void device_globals() {
  unsigned chosen[4] = {3, 5, 7, 11}, entries[64], count;
  HIP(hipMemcpyToSymbol(weights, chosen, sizeof chosen));
  use_globals<<<1, 64>>>();
  HIP(hipMemcpyFromSymbol(entries, table, sizeof entries));
  HIP(hipMemcpyFromSymbol(&count, counter, sizeof count));
  EXPECT(count == 104);
  for (unsigned i = 0; i < 64; i++) EXPECT(entries[63 - i] == chosen[i % 4] * i);
}

__global__ void speak() {
  if (item() == 70) printf("device: item %u says %s, %.3f and %#llx\n", item(), "hello", 2.5, 1ull << 40);
}

// The test compares this line with the device's.
void device_printf() {
  printf("host: item %u says %s, %.3f and %#llx\n", 70, "hello", 2.5, 1ull << 40);
  speak<<<2, 64>>>();
  HIP(hipDeviceSynchronize());
}

int main() {
  RUN(lds_reduction);
  RUN(tiled_product);
  RUN(shuffles);
  RUN(atomics);
  RUN(device_globals);
  RUN(device_printf);
}
