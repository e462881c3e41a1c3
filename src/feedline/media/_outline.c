/* The pixels that a polygon covers, by the rule of COCO's tools. outline.py has the fallback.
 *
 * Corners are rounded to a grid five times finer than the pixels, and each edge is walked along its
 * longer axis. Where it crosses the middle of a column, all pixels from there down change sides.
 */
#include <Python.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { FINE = 5, MIDDLE = 2, FARTHEST = 100000000 };

/* The part of a picture that a polygon may touch, as rows of 0 and 1. */
typedef struct { int left, top, width, height; unsigned char *pixels; } Patch;

static int rounded(double value) { return (int)(value + 0.5); }

static int clamped(int value, int low, int high) { return value < low ? low : value < high ? value : high; }

/* The first column or row whose middle is at or past a step from `fine` to the next. */
static int pixel_at(int fine) { return fine < 0 ? 0 : (fine + MIDDLE) / FINE; }

/* A step of the walk, by the lesser of its ends on each axis. */
static void cross(const Patch *patch, int x, int y) {
    int column = x / FINE - patch->left, row = clamped(pixel_at(y) - patch->top, 0, patch->height);
    if (x % FINE == MIDDLE && column >= 0 && column < patch->width && row < patch->height)
        patch->pixels[(size_t)row * patch->width + column] ^= 1;
}

static void walk(const Patch *patch, int x0, int y0, int x1, int y1) {
    int is_flat = abs(x1 - x0) >= abs(y1 - y0);
    if (x0 == x1) return;
    if (is_flat ? x0 > x1 : y0 > y1) {
        walk(patch, x1, y1, x0, y0);
    } else if (is_flat) {
        double slope = (double)(y1 - y0) / (x1 - x0);
        for (int x = pixel_at(x0) * FINE + MIDDLE; x < x1; x += FINE) {
            int before = rounded(y0 + slope * (x - x0)), after = rounded(y0 + slope * (x + 1 - x0));
            cross(patch, x, before < after ? before : after);
        }
    } else {
        double slope = (double)(x1 - x0) / (y1 - y0);
        for (int y = y0, before = rounded(x0), after; y < y1; y++, before = after)
            if ((after = rounded(x0 + slope * (y + 1 - y0))) != before) cross(patch, before < after ? before : after, y);
    }
}

static PyObject *filled(const double *xy, Py_ssize_t count, int height, int width) {
    int low[2] = {INT_MAX, INT_MAX}, high[2] = {0, 0};
    for (Py_ssize_t k = 0; k < 2 * count; k++) {
        if (!(fabs(xy[k]) < FARTHEST)) return PyErr_Format(PyExc_ValueError, "a corner is not near the picture");
        int at = pixel_at(rounded(FINE * xy[k]));
        if (at < low[k % 2]) low[k % 2] = at;
        if (at > high[k % 2]) high[k % 2] = at;
    }
    Patch patch = {clamped(low[0], 0, width), clamped(low[1], 0, height), 0, 0, NULL};
    patch.width = clamped(high[0], patch.left, width) - patch.left;
    patch.height = clamped(high[1], patch.top, height) - patch.top;
    size_t bytes = (size_t)patch.width * patch.height;
    PyObject *pixels = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes);
    if (!pixels) return NULL;
    memset(patch.pixels = (unsigned char *)PyBytes_AsString(pixels), 0, bytes);
    for (Py_ssize_t k = 0; bytes && k < count; k++) {
        const double *from = xy + 2 * k, *to = xy + 2 * ((k + 1) % count);
        walk(&patch, rounded(FINE * from[0]), rounded(FINE * from[1]), rounded(FINE * to[0]), rounded(FINE * to[1]));
    }
    for (int y = 1, across = patch.width; y < patch.height; y++) {
        unsigned char *restrict row = patch.pixels + (size_t)y * across;
        const unsigned char *restrict above = row - across;
        for (int x = 0; x < across; x++) row[x] ^= above[x];
    }
    return Py_BuildValue("ii(ii)N", patch.left, patch.top, patch.height, patch.width, pixels);
}

static PyObject *fill(PyObject *self, PyObject *args) {
    Py_buffer points;
    int height, width;
    if (!PyArg_ParseTuple(args, "y*ii", &points, &height, &width)) return NULL;
    PyObject *result = height < 0 || width < 0 || (size_t)points.buf % sizeof(double)
                           ? PyErr_Format(PyExc_ValueError, "a polygon needs aligned doubles, and a size")
                           : filled(points.buf, points.len / (2 * sizeof(double)), height, width);
    PyBuffer_Release(&points);
    return result;
}

static PyMethodDef methods[] = {
    {"fill", fill, METH_VARARGS, "fill(float64 pairs of x and y, height, width) -> left, top, shape, pixels"},
    {NULL, NULL, 0, NULL},
};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_outline", NULL, 0, methods, slots};

PyMODINIT_FUNC PyInit__outline(void) { return PyModuleDef_Init(&module); }
