/* Shifting hue, saturation and value in one pass, where OpenCV takes three.
 *
 * The bytes are those of OpenCV's vector code on x86-64, so the arithmetic has its every rounding:
 * 12-bit reciprocals on the way there, and floats that are cut off on the way back.
 */
#ifdef AVX2
#define INT(n) _mm256_set1_epi32(n)
#define FLOAT(n) _mm256_set1_ps(n)
#define FMA __attribute__((target("avx2,fma")))

/* part * round(whole / of) / 4096, rounded. `of` is 0 only where `part` is. */
FMA INLINE __m256i share(__m256i part, float whole, __m256i of) {
    __m256i step = _mm256_cvtps_epi32(_mm256_div_ps(FLOAT(whole), _mm256_cvtepi32_ps(_mm256_max_epi32(of, INT(1)))));
    return _mm256_srai_epi32(_mm256_add_epi32(_mm256_mullo_epi32(part, step), INT(2048)), 12);
}

/* From 0 to 255. */
FMA INLINE __m256i shifted_level(__m256i level, int by) {
    return _mm256_min_epi32(_mm256_max_epi32(_mm256_add_epi32(level, INT(by)), INT(0)), INT(255));
}

FMA INLINE __m256i times(__m256 value, __m256 factor) {
    return _mm256_cvttps_epi32(_mm256_mul_ps(_mm256_mul_ps(value, factor), FLOAT(255)));
}

typedef struct { __m256i hue, saturation, value; } Hsv;

/* Eight pixels, shifted. `hue` is from 0 to 179. */
FMA INLINE Hsv read_eight(const uint8_t *at, int hue, int saturation, int value) {
    const __m256i reds = _mm256_or_si256(INT(0x80808000), _mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13));
    __m256i bytes = _mm256_loadu2_m128i((const __m128i *)(at + 8), (const __m128i *)at);
    __m256i r = _mm256_shuffle_epi8(bytes, reds);
    __m256i g = _mm256_shuffle_epi8(bytes, _mm256_add_epi32(reds, INT(1)));
    __m256i b = _mm256_shuffle_epi8(bytes, _mm256_add_epi32(reds, INT(2)));

    __m256i top = _mm256_max_epi32(r, _mm256_max_epi32(g, b));
    __m256i spread = _mm256_sub_epi32(top, _mm256_min_epi32(r, _mm256_min_epi32(g, b)));
    __m256i angle = _mm256_add_epi32(_mm256_sub_epi32(r, g), _mm256_slli_epi32(spread, 2));
    angle = _mm256_blendv_epi8(angle, _mm256_add_epi32(_mm256_sub_epi32(b, r), _mm256_slli_epi32(spread, 1)),
                               _mm256_cmpeq_epi32(top, g));
    angle = _mm256_blendv_epi8(angle, _mm256_sub_epi32(g, b), _mm256_cmpeq_epi32(top, r));
    __m256i h = _mm256_add_epi32(share(angle, 30 << 12, spread), INT(hue));
    h = _mm256_min_epu32(h, _mm256_min_epu32(_mm256_add_epi32(h, INT(180)), _mm256_sub_epi32(h, INT(180))));
    return (Hsv){h, shifted_level(share(spread, 255 << 12, top), saturation), shifted_level(top, value)};
}

FMA INLINE void write_eight(uint8_t *at, Hsv colours) {
    __m256i h = colours.hue, level = colours.value;
    __m256 s = _mm256_mul_ps(_mm256_cvtepi32_ps(colours.saturation), FLOAT(1.0f / 255));
    __m256 v = _mm256_mul_ps(_mm256_cvtepi32_ps(level), FLOAT(1.0f / 255));

    /* In each sixth of the circle one channel is highest, one lowest, and one falls or rises. */
    __m256 place = _mm256_mul_ps(_mm256_cvtepi32_ps(h), FLOAT(6.0f / 180));
    __m256i sixth = _mm256_cvttps_epi32(place);
    place = _mm256_sub_ps(place, _mm256_cvtepi32_ps(sixth));
    place = _mm256_blendv_ps(_mm256_sub_ps(FLOAT(1), place), place, _mm256_castsi256_ps(_mm256_slli_epi32(sixth, 31)));
    __m256i middle = times(v, _mm256_fnmadd_ps(s, place, FLOAT(1))), low = times(v, _mm256_sub_ps(FLOAT(1), s));
    __m256i sorted = _mm256_or_si256(level, _mm256_or_si256(_mm256_slli_epi32(middle, 8), _mm256_slli_epi32(low, 16)));
    const __m256i orders = _mm256_setr_epi32(0x020100, 0x020001, 0x010002, 0x000102, 0x000201, 0x010200, 0, 0);
    const __m256i starts = _mm256_setr_epi32(0, 0x040404, 0x080808, 0x0c0c0c, 0, 0x040404, 0x080808, 0x0c0c0c);
    const __m256i drop_fourth = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    __m256i bytes = _mm256_shuffle_epi8(sorted, _mm256_add_epi32(_mm256_permutevar8x32_epi32(orders, sixth), starts));
    bytes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(bytes, drop_fourth), _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 7, 7));
    _mm_storeu_si128((__m128i *)at, _mm256_castsi256_si128(bytes));
    _mm_storel_epi64((__m128i *)(at + 16), _mm256_extracti128_si256(bytes, 1));
}

FMA static void shift_row(uint8_t *row, Py_ssize_t count, int hue, int saturation, int value) {
    Hsv colours[8]; /* two short chains of steps overlap better in the processor than one long one */
    for (; count; count -= 64, row += 3 * 64) {
        for (int k = 0; k < 8; k++) colours[k] = read_eight(row + 24 * k, hue, saturation, value);
        for (int k = 0; k < 8; k++) write_eight(row + 24 * k, colours[k]);
    }
}
#endif

/* Shifts the first so many columns, and says how many. OpenCV rounds a row's last ones another way. */
static Py_ssize_t shift_hsv_columns(const Py_buffer *pixels, int hue, int saturation, int value) {
#ifdef AVX2
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        Py_ssize_t count = pixels->shape[1] / 64 * 64;
        for (Py_ssize_t y = 0; y < pixels->shape[0]; y++)
            shift_row((uint8_t *)pixels->buf + y * pixels->strides[0], count, hue, saturation, value);
        return count;
    }
#endif
    return 0;
}
