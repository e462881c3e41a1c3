/* Decoding a rectangle of a JPEG, through the libjpeg-turbo that Pillow has already loaded.
 *
 * No Python package exposes that library's partial decoding, and few machines have its header. So
 * the functions are looked up at run time, and only the first fields of its two structs are
 * declared. They have not moved since libjpeg 6b, and the library checks the structs' size.
 *
 * The library writes rows of the size that it chose, which need not be the one it was asked for: it
 * does not scale a lossless file, for one. So every size is read back before a row is handed over.
 *
 * libjpeg calls each of its stages through a pointer, which lets ours replace its Huffman stage.
 * That pointer's place is in jpegint.h, which promises less, so jpeg.py names the versions it fits.
 */
#include <Python.h>
#include <dlfcn.h>
#include <setjmp.h>
#include <stdint.h>

#include "_scan.h"

typedef struct Decoder Decoder;

typedef struct {
    void (*error_exit)(Decoder *);
    void (*emit_message)(Decoder *, int level);
    char rest[512];
    jmp_buf escape;
} Errors;

struct Decoder {
    Errors *errors;
    void *memory, *progress;
    Scan *scan; /* libjpeg's `client_data` */
    int is_decompressor, state;
    void *source;
    unsigned width, height;
    int components, stored_colours, output_colours;
    unsigned scale_numerator, scale_denominator;
    double gamma;
    int options[12]; /* from `buffered_image` to `enable_2pass_quant` */
    unsigned output_width, output_height;
    int output_colour_components, output_components;
    double rest[128];
};

typedef struct {
    void (*start_pass)(Decoder *);
    int (*decode_mcu)(Decoder *, int16_t **blocks);
} EntropyStage;

enum { RGB = 2, ENTROPY_FROM_END = 5 /* pointers, from the end of the decoder */ };

static struct {
    void *(*std_error)(Errors *);
    void (*create)(Decoder *, int version, size_t size);
    void (*mem_src)(Decoder *, const void *data, unsigned long size);
    int (*read_header)(Decoder *, int require_image);
    int (*has_multiple_scans)(Decoder *);
    int (*start)(Decoder *);
    void (*crop)(Decoder *, unsigned *left, unsigned *width);
    unsigned (*skip)(Decoder *, unsigned rows);
    unsigned (*read)(Decoder *, uint8_t **rows, unsigned count);
    void (*destroy)(Decoder *);
    int version, size; /* 0 until `bind` has succeeded */
} jpeg;

static void on_error(Decoder *decoder) { longjmp(decoder->errors->escape, 1); }

static void on_message(Decoder *decoder, int level) {
    if (level < 0) on_error(decoder); /* a warning: the caller takes a closer look at such files */
}

static void watch(Decoder *decoder, Errors *errors) {
    jpeg.std_error(errors);
    errors->error_exit = on_error, errors->emit_message = on_message;
    decoder->errors = errors;
}

static int accepts(int version, int size) {
    Decoder decoder = {0};
    Errors errors;
    watch(&decoder, &errors);
    if (setjmp(errors.escape)) return 0;
    jpeg.create(&decoder, version, size);
    jpeg.destroy(&decoder);
    return 1;
}

static int decode_mcu(Decoder *decoder, int16_t **blocks) {
    if (!scan_read(decoder->scan, blocks)) on_error(decoder);
    return 1;
}

static void replace_huffman(Decoder *decoder, unsigned scale, unsigned left, unsigned width) {
    Scan *scan = decoder->scan;
    if (scan->width != decoder->width || scan->height != decoder->height || scan->components != decoder->components)
        on_error(decoder);
    scan->first_column = (int)(left * scale) / scan->mcu_width;
    scan->last_column = (int)((left + width) * scale - 1) / scan->mcu_width;
    scan->dc_only = scale == 8;
    ((EntropyStage **)((char *)decoder + jpeg.size))[-ENTROPY_FROM_END]->decode_mcu = decode_mcu;
}

static int will_write(const Decoder *decoder, unsigned height, unsigned width) {
    return decoder->output_height == height && decoder->output_width == width && decoder->output_components == 3;
}

static int read_rows(Decoder *decoder, const Py_buffer *out, unsigned scale, const unsigned *region) {
    unsigned height = (decoder->height + scale - 1) / scale, width = (decoder->width + scale - 1) / scale;
    unsigned left = 0, y = 0, bottom = height;
    if (height != out->shape[0] || width != out->shape[1]) return 0;
    decoder->output_colours = RGB;
    decoder->scale_numerator = 1, decoder->scale_denominator = scale;
    int whole = jpeg.has_multiple_scans(decoder); /* these are smoothed across blocks */
    if ((whole && decoder->scan) || !jpeg.start(decoder) || !will_write(decoder, height, width)) return 0;
    if (!whole) {
        /* Chroma is interpolated, so a crop's outer columns differ from the whole picture's. */
        unsigned right = region[2] + 8 < width ? region[2] + 8 : width;
        left = region[0] > 8 && region[0] < right ? region[0] - 8 : 0;
        unsigned asked = left, columns = right - left;
        if (columns < width) jpeg.crop(decoder, &left, &columns); /* widens it to the left, to a block's edge */
        if (left > asked || columns != right - left || !will_write(decoder, height, columns)) return 0;
        if (decoder->scan) replace_huffman(decoder, scale, left, columns);
        bottom = region[3];
        if (region[1] && region[1] < bottom && (y = jpeg.skip(decoder, region[1])) != region[1]) return 0;
    }
    while (y < bottom) {
        uint8_t *rows[16];
        unsigned count = bottom - y < 16 ? bottom - y : 16;
        for (unsigned k = 0; k < count; k++) rows[k] = (uint8_t *)out->buf + (y + k) * out->strides[0] + 3 * left;
        unsigned done = jpeg.read(decoder, rows, count);
        if (!done || done > count) return 0;
        y += done;
    }
    return 1;
}

static int decode_into(const Py_buffer *data, const Py_buffer *out, unsigned scale, const unsigned *region, Scan *scan) {
    Decoder decoder = {0};
    Errors errors;
    volatile int done = 0;
    watch(&decoder, &errors);
    if (!setjmp(errors.escape)) {
        jpeg.create(&decoder, jpeg.version, jpeg.size);
        decoder.scan = scan;
        jpeg.mem_src(&decoder, data->buf, (unsigned long)data->len);
        jpeg.read_header(&decoder, 1);
        done = read_rows(&decoder, out, scale, region);
    }
    jpeg.destroy(&decoder);
    return done;
}

/* Whether `out` is RGB of a size that a JPEG can have, and holds the region (x0, y0, x1, y1). */
static int holds(const Py_buffer *out, const int *region) {
    if (out->ndim != 3 || out->itemsize != 1 || out->shape[2] != 3) return 0;
    for (int axis = 0; axis < 2; axis++) {
        Py_ssize_t side = out->shape[1 - axis], from = region[axis], to = region[axis + 2];
        if (side < 1 || side > 0xFFFF || from < 0 || from > to || to > side) return 0;
    }
    return 1;
}

/* Get the buffer of `array`, or else set an error and give 0. */
static int open_output(PyObject *array, Py_buffer *out, int scale, const int *region) {
    if (PyObject_GetBuffer(array, out, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)) return 0;
    if (jpeg.version && holds(out, region) && (scale == 1 || scale == 2 || scale == 4 || scale == 8)) return 1;
    PyBuffer_Release(out);
    PyErr_SetString(PyExc_ValueError, "decoding needs bind, 8-bit RGB, a region within it and a scale of 1, 2, 4 or 8");
    return 0;
}

static Scan *open_scan(const Py_buffer *data) {
    return data->len > 2 ? scan_open(data->buf, (uint8_t *)data->buf + data->len) : NULL;
}

static PyObject *decode(PyObject *self, PyObject *args) {
    PyObject *array, *result = NULL;
    Py_buffer data, out, entries = {0};
    int scale, corners[4], done, own_huffman;
    if (!PyArg_ParseTuple(args, "y*Oi(iiii)p|y*", &data, &array, &scale, corners, corners + 1, corners + 2, corners + 3,
                          &own_huffman, &entries))
        return NULL;
    const unsigned *region = (const unsigned *)corners;
    if (open_output(array, &out, scale, corners)) {
        Py_BEGIN_ALLOW_THREADS
        Scan *scan = own_huffman ? open_scan(&data) : NULL;
        if (scan) entries_use(scan, entries.buf, (size_t)entries.len);
        done = (scan && decode_into(&data, &out, scale, region, scan)) || decode_into(&data, &out, scale, region, NULL);
        scan_close(scan);
        Py_END_ALLOW_THREADS
        result = PyBool_FromLong(done);
        PyBuffer_Release(&out);
    }
    PyBuffer_Release(&entries);
    PyBuffer_Release(&data);
    return result;
}

static PyObject *walk(PyObject *self, PyObject *args) {
    PyObject *array, *result = NULL;
    Py_buffer data, out;
    int scale, corners[4], done;
    if (!PyArg_ParseTuple(args, "y*Oi(iiii)", &data, &array, &scale, corners, corners + 1, corners + 2, corners + 3))
        return NULL;
    if (open_output(array, &out, scale, corners)) {
        Scan *scan;
        Py_BEGIN_ALLOW_THREADS
        if ((scan = open_scan(&data))) entries_note(scan);
        done = scan && decode_into(&data, &out, scale, (const unsigned *)corners, scan) && scan_finish(scan);
        Py_END_ALLOW_THREADS
        const char *noted = done ? (const char *)scan->entries.noted : NULL;
        result = done ? PyBytes_FromStringAndSize(noted, noted ? 8 * scan->entries.count : 0) : Py_NewRef(Py_None);
        scan_close(scan);
        PyBuffer_Release(&out);
    }
    PyBuffer_Release(&data);
    return result;
}

#define FIND(field, name) (*(void **)&jpeg.field = dlsym(library, name))

static PyObject *bind_library(PyObject *self, PyObject *args) {
    static const int layouts[][2] = {{62, 632}, {80, 656}}; /* version and size, on 64 bits */
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path)) return NULL;
    void *library = dlopen(path, RTLD_LAZY); /* a lookup in it searches its dependencies too */
    if (library && FIND(std_error, "jpeg_std_error") && FIND(create, "jpeg_CreateDecompress") &&
        FIND(mem_src, "jpeg_mem_src") && FIND(read_header, "jpeg_read_header") &&
        FIND(has_multiple_scans, "jpeg_has_multiple_scans") && FIND(start, "jpeg_start_decompress") &&
        FIND(crop, "jpeg_crop_scanline") && FIND(skip, "jpeg_skip_scanlines") &&
        FIND(read, "jpeg_read_scanlines") && FIND(destroy, "jpeg_destroy_decompress"))
        for (int k = 0; k < 2; k++)
            if (accepts(layouts[k][0], layouts[k][1])) {
                jpeg.version = layouts[k][0], jpeg.size = layouts[k][1];
                Py_RETURN_TRUE;
            }
    Py_RETURN_FALSE;
}

static PyMethodDef methods[] = {
    {"bind", bind_library, METH_VARARGS, "bind(path): whether this library, or one it needs, is libjpeg-turbo"},
    {"decode", decode, METH_VARARGS, "decode(data, out, scale, region, own_huffman, entries=b''): whether it met no flaw"},
    {"walk", walk, METH_VARARGS, "walk(data, out, scale, region): the entry points if the whole scan is sound, or None"},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_jpeg", NULL, 0, methods, slots};

PyMODINIT_FUNC PyInit__jpeg(void) {
    scan_init();
    return PyModuleDef_Init(&module);
}
