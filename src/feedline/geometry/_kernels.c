/* The kernels as Python functions. resample.py and transforms/recolour.py say what they are for. */
#include <Python.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define AVX2 __attribute__((target("avx2")))
#define INLINE static inline __attribute__((always_inline))
#endif

#include "_hsv.h"
#include "_resize.h"
#include "_warp.h" /* after _resize.h, for its AVX512 */

typedef int Kernel(const Py_buffer *source, const Py_buffer *target, const double *map);

static int is_rgb(const Py_buffer *b) {
    return b->ndim == 3 && b->itemsize == 1 && b->shape[0] > 0 && b->shape[1] > 0 && b->shape[2] == 3 &&
           b->shape[0] < INT_MAX / 8 && b->shape[1] < INT_MAX / 8 && b->strides[2] == 1 &&
           (b->strides[1] == 3 || b->shape[1] == 1);
}

static PyObject *run(Kernel *kernel, PyObject *source_object, PyObject *target_object, const double *map, int count) {
    PyObject *result = NULL;
    Py_buffer source, target;
    int done, sane = 1;
    for (int k = 0; k < count; k++) sane &= fabs(map[k]) < 5e8; /* and so not NaN */
    if (PyObject_GetBuffer(source_object, &source, PyBUF_STRIDED_RO) < 0) return NULL;
    if (PyObject_GetBuffer(target_object, &target, PyBUF_STRIDED) == 0) {
        if (sane && is_rgb(&source) && is_rgb(&target)) {
            Py_BEGIN_ALLOW_THREADS
            done = kernel(&source, &target, map);
            Py_END_ALLOW_THREADS
            result = done ? Py_NewRef(Py_None) : PyErr_NoMemory();
        } else {
            PyErr_SetString(PyExc_ValueError, "resampling needs rows of packed 8-bit RGB and a finite map");
        }
        PyBuffer_Release(&target);
    }
    PyBuffer_Release(&source);
    return result;
}

static PyObject *resize(PyObject *self, PyObject *args) {
    PyObject *source, *target;
    double m[5] = {0, 0, 0, 0, 2};
    if (!PyArg_ParseTuple(args, "OOdddd|d", &source, &target, m, m + 1, m + 2, m + 3, m + 4)) return NULL;
    return run(resize_into, source, target, m, 5);
}

static PyObject *warp(PyObject *self, PyObject *args) {
    PyObject *source, *target;
    double m[11] = {[10] = 2};
    if (!PyArg_ParseTuple(args, "OO(dddddd)(dddd)|d", &source, &target, m, m + 1, m + 2, m + 3, m + 4, m + 5,
                          m + 6, m + 7, m + 8, m + 9, m + 10))
        return NULL;
    return run(warp_into, source, target, m, 11);
}

/* Halves go to the even level, as in OpenCV's addWeighted. */
static int average_into(const Py_buffer *source, const Py_buffer *target, const double *unused) {
    Py_ssize_t rows = Py_MIN(source->shape[0], target->shape[0]), bytes = 3 * Py_MIN(source->shape[1], target->shape[1]);
    for (Py_ssize_t y = 0; y < rows; y++) {
        const uint8_t *in = (const uint8_t *)source->buf + y * source->strides[0];
        uint8_t *out = (uint8_t *)target->buf + y * target->strides[0];
        for (Py_ssize_t x = 0; x < bytes; x++) {
            uint8_t up = (uint8_t)((in[x] + out[x] + 1) >> 1);
            out[x] = up & (uint8_t)~((in[x] ^ out[x]) & 1);
        }
    }
    return 1;
}

static PyObject *average(PyObject *self, PyObject *args) {
    PyObject *source, *target;
    if (!PyArg_ParseTuple(args, "OO", &source, &target)) return NULL;
    return run(average_into, source, target, NULL, 0);
}

static PyObject *shift_hsv(PyObject *self, PyObject *args) {
    PyObject *object, *result = NULL;
    Py_buffer pixels;
    Py_ssize_t columns;
    short hue, saturation, value;
    if (!PyArg_ParseTuple(args, "Ohhh", &object, &hue, &saturation, &value)) return NULL;
    if (PyObject_GetBuffer(object, &pixels, PyBUF_STRIDED) < 0) return NULL;
    if (is_rgb(&pixels)) {
        Py_BEGIN_ALLOW_THREADS
        columns = shift_hsv_columns(&pixels, (hue % 180 + 180) % 180, saturation, value);
        Py_END_ALLOW_THREADS
        result = PyLong_FromSsize_t(columns);
    } else {
        PyErr_SetString(PyExc_ValueError, "recolouring needs rows of packed 8-bit RGB");
    }
    PyBuffer_Release(&pixels);
    return result;
}

static PyMethodDef methods[] = {
    {"average", average, METH_VARARGS, "average(source, target), into the target"},
    {"shift_hsv", shift_hsv, METH_VARARGS, "shift_hsv(pixels, hue, saturation, value) -> the columns done"},
    {"resize", resize, METH_VARARGS, "resize(source, target, x_start, x_step, y_start, y_step, simd=2)"},
    {"warp", warp, METH_VARARGS, "warp(source, target, target_to_source, window, simd=2)"},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_kernels", NULL, 0, methods, slots};

PyMODINIT_FUNC PyInit__kernels(void) { return PyModuleDef_Init(&module); }
