/* Inflating (RFC 1950, 1951) and unfiltering a PNG whose rows are long runs, and naming its colours.
 *
 * Anything unexpected gives False, and the caller then leaves the file to Pillow. The stream's
 * Adler-32 is not checked, since the caller has checked the CRC-32 of the same data.
 */
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define QUICK 10 /* codes of up to this many bits take one lookup */

typedef struct {
    const uint8_t *data;
    size_t size, at; /* `at` counts bits, and may pass the end, where all bits are zero */
} Bits;

typedef struct {
    uint16_t quick[1 << QUICK]; /* symbol << 4 | length, or 0 */
    uint16_t counts[16], sorted[288];
} Code;

static inline uint32_t peek(const Bits *in) { /* 25 bits or more */
    size_t at = in->at >> 3;
    const uint8_t *p = in->data;
    uint32_t word = 0;
    if (at + 4 <= in->size)
        word = p[at] | p[at + 1] << 8 | p[at + 2] << 16 | (uint32_t)p[at + 3] << 24;
    else
        for (int n = 0; at + n < in->size; n++) word |= (uint32_t)p[at + n] << 8 * n;
    return word >> (in->at & 7);
}

static inline unsigned take(Bits *in, int count) {
    unsigned value = peek(in) & ((1u << count) - 1);
    in->at += count;
    return value;
}

static int build(Code *code, const uint8_t *lengths, int symbols) {
    unsigned next = 0, placed = 0;
    memset(code, 0, sizeof *code);
    for (int length = 1; length < 16; length++, next <<= 1)
        for (int symbol = 0; symbol < symbols; symbol++) {
            if (lengths[symbol] != length) continue;
            if (next >> length) return 0;
            unsigned reversed = 0;
            for (int bit = 0; bit < length; bit++) reversed = reversed << 1 | (next >> bit & 1);
            for (; length <= QUICK && reversed < 1 << QUICK; reversed += 1 << length)
                code->quick[reversed] = symbol << 4 | length;
            code->counts[length]++, code->sorted[placed++] = symbol, next++;
        }
    return next == 1 << 16 || placed < 2; /* no code is left over */
}

static inline int symbol(Bits *in, const Code *code) {
    unsigned word = peek(in), entry = code->quick[word & ((1 << QUICK) - 1)], rank = 0, before = 0;
    if (entry) return in->at += entry & 15, entry >> 4;
    for (int length = 1; length < 16; length++, word >>= 1) {
        rank = rank << 1 | (word & 1);
        if (rank < code->counts[length]) return in->at += length, code->sorted[before + rank];
        rank -= code->counts[length], before += code->counts[length];
    }
    return -1;
}

static int read_codes(Bits *in, int fixed, Code *literals, Code *distances) {
    static const uint8_t order[] = {16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[320] = {0};
    int first = 288, second = 32;
    if (fixed) {
        for (int n = 0; n < 320; n++)
            lengths[n] = n < 144 ? 8 : n < 256 ? 9 : n < 280 ? 7 : n < 288 ? 8 : 5;
    } else {
        first = take(in, 5) + 257, second = take(in, 5) + 1;
        for (int n = 0, given = take(in, 4) + 4; n < given; n++) lengths[order[n]] = take(in, 3);
        if (!build(literals, lengths, 19)) return 0;
        for (int n = 0; n < first + second;) {
            int s = symbol(in, literals);
            if (s < 0 || (s == 16 && !n)) return 0;
            int times = s < 16 ? 1 : s == 18 ? 11 + take(in, 7) : 3 + take(in, s - 14);
            if (n + times > first + second) return 0;
            memset(lengths + n, s < 16 ? s : s == 16 ? lengths[n - 1] : 0, times);
            n += times;
        }
    }
    return build(literals, lengths, first) && build(distances, lengths + first, second);
}

/* Copy from `distance` back. This may write up to 15 bytes more, where `room` allows. */
static inline void repeat(uint8_t *out, size_t distance, size_t length, size_t room) {
    size_t n = 0;
    if (length + 16 > room) {
        for (; n < length; n++) out[n] = *(out + n - distance);
    } else if (distance >= 16) {
        for (; n < length; n += 16) memcpy(out + n, out + n - distance, 16);
    } else if (distance == 1) {
        memset(out, out[-1], length);
    } else {
        uint8_t pattern[16];
        for (size_t at = 0, from = 0; at < 16; at++, from = from + 1 < distance ? from + 1 : 0)
            pattern[at] = *(out - distance + from);
        for (size_t step = 16 - 16 % distance; n < length; n += step) memcpy(out + n, pattern, 16);
    }
}

static int inflate_all(Bits *in, uint8_t *out, size_t size) {
    Code literals, distances;
    size_t at = 0;
    unsigned method = take(in, 8), flags = take(in, 8), last = 0;
    if ((method & 0x8F) != 8 || flags & 32 || (method << 8 | flags) % 31) return 0;
    while (!last) {
        last = take(in, 1);
        unsigned kind = take(in, 2);
        if (kind == 3 || in->at / 8 >= in->size) return 0;
        if (kind == 0) {
            in->at += -in->at & 7;
            size_t length = take(in, 16);
            if ((take(in, 16) ^ length) != 0xFFFF) return 0;
            if (length > size - at || in->at / 8 + length > in->size) return 0;
            memcpy(out + at, in->data + in->at / 8, length);
            at += length, in->at += 8 * length;
            continue;
        }
        if (!read_codes(in, kind == 1, &literals, &distances)) return 0;
        for (int s; (s = symbol(in, &literals)) != 256;) {
            if (s < 0 || s > 285 || at == size) return 0;
            if (s < 256) {
                out[at++] = s;
                continue;
            }
            s -= 257;
            size_t length = 3 + (s < 8 ? s : 255);
            if (s >= 8 && s < 28) length = 3 + ((4 + s % 4) << (s / 4 - 1)) + take(in, s / 4 - 1);
            if ((s = symbol(in, &distances)) < 0 || s > 29) return 0;
            size_t distance = 1 + (s < 4 ? s : ((2 + s % 2) << (s / 2 - 1)) + take(in, s / 2 - 1));
            if (distance > at || length > size - at) return 0;
            repeat(out + at, distance, length, size - at);
            at += length;
        }
    }
    return at == size && (in->at + 7) / 8 + 4 <= in->size;
}

static inline uint8_t paeth(int left, int up, int corner) {
    int a = abs(up - corner), b = abs(left - corner), c = abs(left + up - 2 * corner);
    return a <= b && a <= c ? left : b <= c ? up : corner;
}

static inline int unfilter(uint8_t *restrict row, const uint8_t *restrict up, int size, int step) {
    static const uint8_t zeros[8];
    int filter = row[-1], n = step;
    for (int at = 0; at < step && filter > 1; at++) row[at] += filter == 3 ? up[at] / 2 : up[at];
    if (filter == 1) for (; n < size; n++) row[n] += row[n - step];
    if (filter == 2) for (; n < size; n++) row[n] += up[n];
    if (filter == 3) for (; n < size; n++) row[n] += (row[n - step] + up[n]) / 2;
    while (filter == 4 && n < size) {
        /* Where the left pixel is as the one above it, the prediction is the pixel above. */
        if (!memcmp(row + n - step, up + n - step, step))
            for (; n + 8 <= size && !memcmp(row + n, zeros, 8); n += 8) memcpy(row + n, up + n, 8);
        for (int end = n + 8 < size ? n + 8 : size; n < end; n++)
            row[n] += paeth(row[n - step], up[n], up[n - step]);
    }
    return filter < 5;
}

/* decode(stream, rows, stride, bytes per pixel) fills `rows`, each of which keeps its filter byte. */
static PyObject *decode(PyObject *module, PyObject *args) {
    Py_buffer stream, rows;
    int stride, step;
    if (!PyArg_ParseTuple(args, "y*w*ii", &stream, &rows, &stride, &step)) return NULL;
    int sound = (step == 1 || step == 3) && stride > step && rows.len % stride == 0;
    uint8_t *blank = sound ? calloc(stride, 1) : NULL, *up = blank;
    Py_BEGIN_ALLOW_THREADS
    Bits in = {stream.buf, stream.len, 0};
    sound = blank && inflate_all(&in, rows.buf, rows.len);
    for (Py_ssize_t at = 1; sound && at < rows.len; at += stride) {
        uint8_t *row = (uint8_t *)rows.buf + at;
        sound = step == 1 ? unfilter(row, up, stride - 1, 1) : unfilter(row, up, stride - 1, 3);
        up = row;
    }
    Py_END_ALLOW_THREADS
    free(blank), PyBuffer_Release(&stream), PyBuffer_Release(&rows);
    return PyBool_FromLong(sound);
}

static void map_row(const uint8_t *rgb, Py_ssize_t width, const Py_buffer *table, uint8_t *out) {
    for (Py_ssize_t x = 0, end; x < width; x = end) {
        const uint8_t *p = rgb + 3 * x;
        int32_t colour = p[0] << 16 | p[1] << 8 | p[2], label = 255, pair[2];
        for (Py_ssize_t at = 0; at + 8 <= table->len && label == 255; at += 8) {
            memcpy(pair, (const char *)table->buf + at, 8);
            if (pair[0] == colour) label = pair[1];
        }
        end = x + 1;
        while (end + 8 <= width && !memcmp(rgb + 3 * end, rgb + 3 * end - 3, 24)) end += 8;
        while (end < width && !memcmp(rgb + 3 * end, p, 3)) end++;
        memset(out + x, label, end - x);
    }
}

/* map_colours(rgb, table, labels): `rgb` is [h, w, 3], and its rows may lie apart. */
static PyObject *map_colours(PyObject *module, PyObject *args) {
    PyObject *pixels;
    Py_buffer rgb, table, labels;
    if (!PyArg_ParseTuple(args, "Oy*w*", &pixels, &table, &labels)) return NULL;
    if (!PyObject_GetBuffer(pixels, &rgb, PyBUF_STRIDES)) {
        if (rgb.ndim == 3 && rgb.shape[2] == 3 && rgb.strides[1] == 3 && rgb.len == 3 * labels.len)
            for (Py_ssize_t y = 0, width = rgb.shape[1]; y < rgb.shape[0]; y++)
                map_row((uint8_t *)rgb.buf + y * rgb.strides[0], width, &table,
                        (uint8_t *)labels.buf + y * width);
        else
            PyErr_SetString(PyExc_ValueError, "the arrays must be [h, w, 3] and [h, w]");
        PyBuffer_Release(&rgb);
    }
    PyBuffer_Release(&table), PyBuffer_Release(&labels);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {
    {"decode", decode, METH_VARARGS, NULL},
    {"map_colours", map_colours, METH_VARARGS, NULL},
    {NULL},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_png", NULL, 0, methods};

PyMODINIT_FUNC PyInit__png(void) { return PyModuleDef_Init(&definition); }
