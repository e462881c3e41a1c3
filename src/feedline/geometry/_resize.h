/* Upright antialiased resampling of 8-bit RGB, with the triangle filter of Pillow's "bilinear".
 *
 * Each output row is blended from source rows into a scratch row, which stays in the first-level
 * cache, and is then filtered along x. The plain, AVX2 and AVX-512 loops do the same arithmetic.
 */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_BITS = 15, COLUMN_BITS = 14 }; /* the weights of one output sum to 1 << bits */

/* For each of `count` outputs: `used` weights, out of room for `taps`, from source index `first`. */
typedef struct {
    int count, taps, low, high; /* source indices [low, high) are read */
    int *first, *used;
    uint16_t *weights;
} Filter;

/* Rows of packed RGB, of which `bytes` are used. */
typedef struct {
    uint8_t *start;
    Py_ssize_t stride;
    int bytes;
} Rows;

static void filter_free(Filter *f) { free(f->first), free(f->used), free(f->weights); }

#ifdef AVX2
/* The weight of source index `k`, before scaling. It is 0 from `high` on. */
AVX2 INLINE __m256d triangle(__m256d k, __m256d high, __m256d centre, __m256d radius) {
    __m256d distance = _mm256_andnot_pd(_mm256_set1_pd(-0.0), k - centre);
    return _mm256_and_pd(_mm256_cmp_pd(k, high, _CMP_LT_OQ), radius - distance);
}

/* The loop of filter_make, with the same arithmetic, for four outputs at a time. Gives how many. */
AVX2 static int filter_fill_avx2(Filter *f, int length, double start, double step, double radius, int bits) {
    const __m256d r = _mm256_set1_pd(radius), half = _mm256_set1_pd(0.5), one = _mm256_set1_pd(1);
    const __m256d end = _mm256_set1_pd(length), zero = _mm256_setzero_pd();
    int i = 0, taps = f->taps;
    for (; i + 4 <= f->count; i += 4) {
        __m256d centre = start + (_mm256_setr_pd(0.5, 1.5, 2.5, 3.5) + (double)i) * step - half;
        centre = _mm256_max_pd(_mm256_min_pd(centre, end - half), -half);
        __m256d low = _mm256_max_pd(_mm256_floor_pd(centre - r) + one, zero);
        __m256d high = _mm256_min_pd(_mm256_min_pd(_mm256_floor_pd(centre + r) + one, end), low + (double)taps);
        __m256d total = zero, running = zero;
        for (int k = 0; k < taps; k++) total += triangle(low + (double)k, high, centre, r);
        __m256d scale = (double)(1 << bits) / total;
        __m128i given = _mm_setzero_si128();
        for (int k = 0; k < taps; k += 2) {
            running += triangle(low + (double)k, high, centre, r);
            __m128i middle = _mm256_cvttpd_epi32(running * scale + half);
            running += triangle(low + (k + 1.0), high, centre, r);
            __m128i due = _mm256_cvttpd_epi32(running * scale + half);
            __m128i pairs = _mm_or_si128(_mm_sub_epi32(middle, given), _mm_slli_epi32(_mm_sub_epi32(due, middle), 16));
            for (int j = 0; j < 4; j++) memcpy(f->weights + (size_t)(i + j) * taps + k, (char *)&pairs + 4 * j, 4);
            given = due;
        }
        _mm_storeu_si128((__m128i *)(f->first + i), _mm256_cvttpd_epi32(low));
        _mm_storeu_si128((__m128i *)(f->used + i), _mm256_cvttpd_epi32(high - low));
    }
    return i;
}
#endif

/* Output i is centred on source position start + (i + 0.5) * step; step < 0 mirrors. */
static int filter_make(Filter *f, int count, int length, double start, double step, int bits, int simd) {
    double radius = fabs(step) > 1 ? fabs(step) : 1;
    f->count = count;
    f->taps = (int)fmin(ceil(2 * radius), length);
    f->taps += f->taps & 1;
    f->first = malloc(count * sizeof(int));
    f->used = malloc(count * sizeof(int));
    f->weights = calloc((size_t)count * f->taps, sizeof(uint16_t));
    if (!f->first || !f->used || !f->weights) return 0;
    int i = 0;
#ifdef AVX2
    if (simd) i = filter_fill_avx2(f, length, start, step, radius, bits);
#endif
    for (; i < count; i++) {
        double centre = start + (i + 0.5) * step - 0.5, total = 0, running = 0;
        centre = centre > -0.5 ? centre < length - 0.5 ? centre : length - 0.5 : -0.5;
        int low = centre < radius ? 0 : (int)(centre - radius) + 1;
        int high = centre + radius >= length ? length : (int)(centre + radius) + 1;
        if (high - low > f->taps) high = low + f->taps;
        for (int k = low; k < high; k++) total += radius - fabs(k - centre);
        /* Rounding the running sum makes the weights add up exactly. */
        double scale = (1 << bits) / total;
        for (int k = low, given = 0; k < high; k++) {
            running += radius - fabs(k - centre);
            int due = (int)(running * scale + 0.5);
            f->weights[(size_t)i * f->taps + k - low] = (uint16_t)(due - given);
            given = due;
        }
        f->first[i] = low, f->used[i] = high - low;
    }
    int lowest = step < 0 ? count - 1 : 0, highest = count - 1 - lowest;
    f->low = f->first[lowest], f->high = f->first[highest] + f->used[highest];
    return 1;
}

static void blend_rows(uint8_t *out, uint16_t *sums, const uint8_t *in, Py_ssize_t stride, int bytes,
                       const uint16_t *weights, int taps) {
    for (int x = 0; x < bytes; x++) sums[x] = (uint16_t)(64 + taps / 2);
    for (int k = 0; k < taps; k++, in += stride)
        for (int x = 0; x < bytes; x++) sums[x] += (uint16_t)((uint32_t)in[x] * weights[k] >> 8);
    for (int x = 0; x < bytes; x++) out[x] = sums[x] >> 7 > 255 ? 255 : (uint8_t)(sums[x] >> 7);
}

static void filter_row(uint8_t *out, const uint8_t *row, const Filter *f, int from) {
    for (int i = from; i < f->count; i++) {
        const uint8_t *in = row + f->first[i];
        const uint16_t *weights = f->weights + (size_t)i * f->taps;
        int r = 1 << (COLUMN_BITS - 1), g = r, b = r;
        for (int k = 0; k < f->used[i]; k++, in += 3)
            r += in[0] * weights[k], g += in[1] * weights[k], b += in[2] * weights[k];
        out[3 * i] = (uint8_t)(r >> COLUMN_BITS);
        out[3 * i + 1] = (uint8_t)(g >> COLUMN_BITS);
        out[3 * i + 2] = (uint8_t)(b >> COLUMN_BITS);
    }
}

#ifdef AVX2
/* Needs bytes >= 32: the last block overlaps the one before instead of reading past the row. */
AVX2 INLINE void blend_blocks(uint8_t *restrict out, const uint8_t *in, Py_ssize_t stride, int bytes,
                              const uint16_t *restrict weights, int taps, Py_ssize_t ahead) {
    const __m256i zero = _mm256_setzero_si256(), half = _mm256_set1_epi16((short)(64 + taps / 2));
    for (int next = 0; next < bytes; next += 32) {
        int x = next + 32 > bytes ? bytes - 32 : next;
        __m256i low = half, high = half;
        for (int k = 0; k < taps; k++) {
            const uint8_t *at = in + k * stride + x;
            __m256i weight = _mm256_set1_epi16((short)weights[k]);
            __m256i pixels = _mm256_loadu_si256((const __m256i *)at);
            if (2 * k + 1 >= taps) _mm_prefetch((const char *)at + ahead, _MM_HINT_T0);
            low = _mm256_add_epi16(low, _mm256_mulhi_epu16(_mm256_unpacklo_epi8(zero, pixels), weight));
            high = _mm256_add_epi16(high, _mm256_mulhi_epu16(_mm256_unpackhi_epi8(zero, pixels), weight));
        }
        _mm256_storeu_si256((__m256i *)(out + x),
                            _mm256_packus_epi16(_mm256_srli_epi16(low, 7), _mm256_srli_epi16(high, 7)));
    }
}

AVX2 static void blend_rows_avx2(uint8_t *out, const uint8_t *in, Py_ssize_t stride, int bytes,
                                 const uint16_t *weights, int taps, Py_ssize_t ahead) {
    switch (taps) { /* a constant lets the compiler keep the weights in registers */
    case 2: blend_blocks(out, in, stride, bytes, weights, 2, ahead); break;
    case 3: blend_blocks(out, in, stride, bytes, weights, 3, ahead); break;
    case 4: blend_blocks(out, in, stride, bytes, weights, 4, ahead); break;
    default: blend_blocks(out, in, stride, bytes, weights, taps, ahead);
    }
}

/* The weights in the order that filter_row_avx2 loads them: per group of 8 outputs, per output j
 * of 4, per pair of taps, the pair four times for output j and four times for output j + 4. */
static uint32_t *spread_weights(const Filter *f) {
    int pairs = f->taps / 2;
    uint32_t *spread = malloc(((size_t)f->count * pairs * 4 + 1) * sizeof(uint32_t)), *to = spread;
    for (int group = 0; spread && group + 8 <= f->count; group += 8)
        for (int j = 0; j < 4; j++)
            for (int pair = 0; pair < pairs; pair++)
                for (size_t output = group + j; output < (size_t)group + 8; output += 4, to += 4) {
                    uint32_t two;
                    memcpy(&two, f->weights + output * f->taps + 2 * pair, sizeof two);
                    to[0] = to[1] = to[2] = to[3] = two;
                }
    return spread;
}

AVX2 INLINE void filter_groups(uint8_t *out, const uint8_t *row, const Filter *f, const uint32_t *spread, int pairs) {
    /* Two RGB pixels to (r0, r1, g0, g1, b0, b1, 0, 0) in 16 bits, ready for a multiply-add. */
    const __m256i widen = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
    const __m256i widen_next = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
    const __m256i drop_fourth = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    const __m256i close_gap = _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7);
    const __m256i *weights = (const __m256i *)spread;
    const int *first = f->first;
    for (int groups = f->count / 8; groups; groups--, first += 8, out += 24) {
        __m256i sums[4];
#pragma GCC unroll 4
        for (int j = 0; j < 4; j++) {
            const uint8_t *a = row + first[j], *b = row + first[j + 4];
            __m256i sum = _mm256_set1_epi32(1 << (COLUMN_BITS - 1));
            for (int pair = 0; pair < pairs; pair += 2, a += 12, b += 12) {
                __m256i pixels = _mm256_inserti128_si256(
                    _mm256_castsi128_si256(_mm_loadu_si128((const __m128i *)a)),
                    _mm_loadu_si128((const __m128i *)b), 1);
                sum = _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, widen),
                                                              _mm256_loadu_si256(weights++)));
                if (pair + 1 < pairs)
                    sum = _mm256_add_epi32(sum, _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, widen_next),
                                                                  _mm256_loadu_si256(weights++)));
            }
            sums[j] = _mm256_srli_epi32(sum, COLUMN_BITS);
        }
        __m256i packed = _mm256_packus_epi16(_mm256_packs_epi32(sums[0], sums[1]),
                                             _mm256_packs_epi32(sums[2], sums[3]));
        packed = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(packed, drop_fourth), close_gap);
        _mm_storeu_si128((__m128i *)out, _mm256_castsi256_si128(packed));
        _mm_storel_epi64((__m128i *)(out + 16), _mm256_extracti128_si256(packed, 1));
    }
}

AVX2 static void filter_row_avx2(uint8_t *out, const uint8_t *row, const Filter *f, const uint32_t *spread) {
    switch (f->taps / 2) { /* a constant lets the compiler unroll the common cases */
    case 1: filter_groups(out, row, f, spread, 1); break;
    case 2: filter_groups(out, row, f, spread, 2); break;
    case 3: filter_groups(out, row, f, spread, 3); break;
    default: filter_groups(out, row, f, spread, f->taps / 2);
    }
    filter_row(out, row, f, f->count / 8 * 8);
}

AVX2 static int resize_avx2(const Rows *from, const Rows *to, const Filter *across, const Filter *down, uint8_t *row) {
    uint32_t *spread = spread_weights(across);
    if (!spread) return 0;
    int is_mirrored = down->first[0] > down->first[down->count - 1];
    Py_ssize_t ahead = (is_mirrored ? -down->taps : down->taps) * from->stride; /* to fetch from memory in time */
    for (int y = 0; y < down->count; y++) {
        blend_rows_avx2(row, from->start + down->first[y] * from->stride, from->stride, from->bytes,
                        down->weights + (size_t)y * down->taps, down->used[y], ahead);
        filter_row_avx2(to->start + y * to->stride, row, across, spread);
    }
    free(spread);
    return 1;
}

#if __GNUC__ >= 8 || __clang_major__ >= 12
#include "_resize_avx512.h"
#endif
#endif

static int resize_plain(const Rows *from, const Rows *to, const Filter *across, const Filter *down, uint8_t *row) {
    uint16_t *sums = malloc(from->bytes * sizeof *sums);
    if (!sums) return 0;
    for (int y = 0; y < down->count; y++) {
        blend_rows(row, sums, from->start + down->first[y] * from->stride, from->stride, from->bytes,
                   down->weights + (size_t)y * down->taps, down->used[y]);
        filter_row(to->start + y * to->stride, row, across, 0);
    }
    free(sums);
    return 1;
}

/* `map` is the start and step along x, the same along y, and what may be used: 1 for AVX2, 2 for AVX-512 too. */
static int resize_into(const Py_buffer *source, const Py_buffer *target, const double *map) {
    Filter across = {0}, down = {0};
    uint8_t *row = NULL;
    int done = 0, simd = 0;
#ifdef AVX2
    simd = map[4] && __builtin_cpu_supports("avx2");
#endif
    if (!filter_make(&across, (int)target->shape[1], (int)source->shape[1], map[0], map[1], COLUMN_BITS, simd) ||
        !filter_make(&down, (int)target->shape[0], (int)source->shape[0], map[2], map[3], ROW_BITS, simd))
        goto end;
    Rows from = {(uint8_t *)source->buf + 3 * across.low, source->strides[0], 3 * (across.high - across.low)};
    Rows to = {target->buf, target->strides[0], 3 * across.count};
    for (int i = 0; i < across.count; i++) across.first[i] = 3 * (across.first[i] - across.low); /* in `row` */
    simd = simd && from.bytes >= 32;
#ifdef AVX2
    /* A touch of each page lets the processor look up all their addresses at once. */
    for (int y = down.low, rows = 1 + 4096 / (1 + llabs(from.stride)); y < down.high; y += rows)
        _mm_prefetch((const char *)from.start + y * from.stride, _MM_HINT_T1);
#endif
#ifdef AVX512
    if (simd && map[4] > 1 && has_avx512() && (done = resize_avx512(&from, &to, &across, &down))) goto end;
#endif
    if (!(row = calloc(from.bytes + 3 * across.taps + 32, 1))) goto end; /* zero weights reach past the last pixel */
#ifdef AVX2
    if (simd && (done = resize_avx2(&from, &to, &across, &down, row))) goto end;
#endif
    done = resize_plain(&from, &to, &across, &down, row);
end:
    filter_free(&across), filter_free(&down), free(row);
    return done;
}
