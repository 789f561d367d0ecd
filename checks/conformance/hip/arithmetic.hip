// Integer, floating-point and library arithmetic, control flow, calls and private arrays.

#include "check.h"

#include <math.h>

BOTH uint32_t words(uint64_t x, uint64_t y) {
  uint32_t a = x, b = y;
  int32_t quotient = (int32_t)(a >> 1) / ((int32_t)b >> 12 | 1);
  return (a * b + (a >> (b & 31))) ^ a % (b >> 20 | 1) ^ quotient ^ (uint32_t)((uint64_t)a * b >> 32);
}

BOTH uint64_t double_words(uint64_t a, uint64_t b) {
  int64_t remainder = (int64_t)(a >> 1) % ((int64_t)b >> 23 | 1);
  return a * b + a / (b >> 17 | 1) + remainder + (a << (b & 63)) + ((int64_t)b >> (a & 63));
}

BOTH uint64_t quad_words(uint64_t a, uint64_t b) {
  unsigned __int128 product = (unsigned __int128)a * b + ((unsigned __int128)b << (a & 63));
  return (uint64_t)(product >> 64) ^ (uint64_t)product;
}

BOTH int32_t narrow_integers(uint64_t a, uint64_t b) {
  int16_t mixed = (int16_t)a * (int8_t)b + ((uint16_t)b >> (a >> 60));
  uint8_t low = (uint8_t)a < (uint8_t)b ? a : b;
  return mixed + low * (int8_t)(a >> 8) + (uint16_t)(a >> 16) / (uint8_t)(b | 1);
}

BOTH uint64_t bit_counts(uint64_t a, uint64_t b) {
  return __builtin_popcountll(a) + (__builtin_clzll(a >> (b & 63) | 1) << 8) + (__builtin_ctz(b | 1u << 31) << 16) +
         __builtin_bitreverse64(b) + __builtin_bswap32(a) + __builtin_rotateleft32(a, b & 31);
}

// Between 1/8 and 8.
template <class T> BOTH T positive(uint64_t word) { return (T)((word >> 11) % 8064000 + 128000) / (T)1024000; }

template <class T> BOTH T rounded_exactly(uint64_t x, uint64_t y) {
  T a = positive<T>(x), b = -positive<T>(y);
  return fma(a, b, a / b) + sqrt(a) * floor(b) - fmin(a, -b) + rint(a * 100) + trunc(b * 3);
}

BOTH float denormals(uint64_t a, uint64_t b) { return positive<float>(a) * 1e-20f * (positive<float>(b) * 1e-21f); }

BOTH double conversions(uint64_t a, uint64_t b) {
  return (double)(int64_t)a + (float)b + (int32_t)(positive<float>(a) * -1e6f) + (uint64_t)(positive<double>(b) * 1e17);
}

BOTH float halves(uint64_t x, uint64_t y) {
  _Float16 a = positive<float>(x), b = positive<float>(y), product = a * b;
  return (_Float16)(product + a);
}

template <class T> BOTH T math_library(uint64_t x, uint64_t y) {
  T a = positive<T>(x), b = positive<T>(y);
  return 4 + sin(a * 50) + cos(b) + exp(a / 4) + log(b + 1) + pow(a, b / 4) + atan2(a, b) + tanh(a) + erf(b) + cbrt(a) + fmod(a, b);
}

BOTH uint32_t divergent_loops(uint64_t a, uint64_t b) {
  uint32_t steps = 0;
  for (uint64_t n = a % 500 + 1; n != 1; steps++) {
    n = n % 2 ? 3 * n + 1 : n / 2;
    if (n % 97 == b % 97) break;
    for (uint32_t k = 0; k < n % 3; k++) steps += k;
  }
  switch (b % 5) {
    case 0: return steps;
    case 1: return steps * 3;
    case 3: steps ^= a; [[fallthrough]];
    default: return steps + 11;
  }
}

struct Pair {
  uint64_t sum;
  float weights[5];
};

__attribute__((noinline)) BOTH Pair accumulate(Pair pair, const uint32_t *value) {
  pair.sum += *value;
  pair.weights[*value % 5] += 1.5f;
  return pair;
}

__attribute__((noinline)) BOTH uint64_t triple(uint64_t value) { return value * 3; }
__attribute__((noinline)) BOTH uint64_t square(uint64_t value) { return value * value; }
__attribute__((noinline)) BOTH uint32_t fibonacci(uint32_t n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

BOTH uint64_t calls(uint64_t a, uint64_t b) {
  Pair pair = {a, {}};
  for (uint32_t value = b % 7; value < 9; value++) pair = accumulate(pair, &value);
  uint64_t (*volatile chosen)(uint64_t) = b & 1 ? triple : square;
  return chosen(pair.sum) + (uint64_t)pair.weights[a % 5] + fibonacci(a % 8);
}

template <unsigned length> BOTH uint32_t private_array(uint64_t a, uint64_t b) {
  uint32_t array[length], total = 0;
  for (unsigned i = 0; i < length; i++) array[i] = a + i * b;
  for (unsigned i = 0; i < 40; i++) total += array[(total + b) % length]++;
  return total;
}

int main() {
  AGREE(words);
  AGREE(double_words);
  AGREE(quad_words);
  AGREE(narrow_integers);
  AGREE(bit_counts);
  AGREE(rounded_exactly<float>);
  AGREE(rounded_exactly<double>);
  AGREE(denormals);
  AGREE(conversions);
  AGREE(halves);
  AGREE(math_library<float>, 1e-5);
  AGREE(math_library<double>, 1e-13);
  AGREE(divergent_loops);
  AGREE(calls);
  AGREE(private_array<100>);
  AGREE(private_array<4000>);
}
