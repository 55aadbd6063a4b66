/* The loops that go event by event, or frame by frame. replay/kernels.py and frames.py say what each computes. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define FREE_COMPLETED 2 /* the last of the actions on blocks */

/* A hash table from an address to an event there. Its multiplier is random, so that no file can be
 * made to collide. */
typedef struct { uint64_t address; int32_t event, used; } Entry;
typedef struct { Entry *entries; int bits; size_t used; uint64_t multiplier; } Table;

static Entry *entry_for(const Table *table, uint64_t address)
{
    size_t mask = ((size_t)1 << table->bits) - 1;
    uint64_t mixed = address * table->multiplier;
    size_t at = (mixed ^ mixed >> 32) * table->multiplier >> (64 - table->bits);
    while (table->entries[at].used && table->entries[at].address != address) at = (at + 1) & mask;
    return &table->entries[at];
}

static int grow(Table *table)
{
    Table larger = *table;
    larger.entries = calloc((size_t)1 << ++larger.bits, sizeof(Entry));
    if (!larger.entries) return -1;
    for (size_t i = 0; table->entries && i < (size_t)1 << table->bits; i++)
        if (table->entries[i].used) *entry_for(&larger, table->entries[i].address) = table->entries[i];
    free(table->entries);
    *table = larger;
    return 0;
}

/* Goes backwards, so the table ends up with the first event at each address. */
static int link_events(Table *table, const uint8_t *action, const uint64_t *address, int32_t *following, int32_t end)
{
    if (grow(table) < 0) return -1;
    for (int32_t event = end - 1; event >= 0; event--) {
        following[event] = end;
        if (action[event] > FREE_COMPLETED) continue;
        Entry *entry = entry_for(table, address[event]);
        if (entry->used) following[event] = entry->event;
        else table->used++;
        *entry = (Entry){address[event], event, 1};
        if (table->used >> (table->bits - 1) && grow(table) < 0) return -1;
    }
    return 0;
}

static PyObject *events_in(const Table *table)
{
    PyObject *events = PyBytes_FromStringAndSize(NULL, table->used * sizeof(int32_t));
    if (!events) return NULL;
    int32_t *next = (int32_t *)PyBytes_AS_STRING(events);
    for (size_t i = 0; i < (size_t)1 << table->bits; i++)
        if (table->entries[i].used) *next++ = table->entries[i].event;
    return events;
}

static PyObject *next_at_address(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer action, address, following;
    unsigned long long multiplier;
    if (!PyArg_ParseTuple(args, "y*y*Kw*", &action, &address, &multiplier, &following)) return NULL;
    PyObject *firsts = NULL;
    if (action.len >= INT32_MAX || address.len != action.len * 8 || following.len != action.len * 4) {
        PyErr_SetString(PyExc_ValueError, "the columns do not match");
    } else {
        Table table = {.bits = 9, .multiplier = multiplier | 1};
        int status;
        Py_BEGIN_ALLOW_THREADS
        status = link_events(&table, action.buf, address.buf, following.buf, (int32_t)action.len);
        Py_END_ALLOW_THREADS
        firsts = status < 0 ? PyErr_NoMemory() : events_in(&table);
        free(table.entries);
    }
    PyBuffer_Release(&action);
    PyBuffer_Release(&address);
    PyBuffer_Release(&following);
    return firsts;
}

/* The index of `address` among the sorted `places`, of which there is at least one. */
static size_t place_of(const int64_t *places, size_t count, int64_t address)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2) low += places[low + count / 2] <= address ? count / 2 : 0;
    return low;
}

static int sweep(const int64_t *address, const int32_t *born, const int32_t *released, int64_t *gap, size_t lives,
                 const int64_t *places, size_t count)
{
    char *occupied = calloc(count + 1, 1);
    int32_t *until = calloc(count + 1, sizeof(int32_t));
    int status = occupied && until ? 0 : -1;
    if (status == 0) occupied[count] = 1;
    for (size_t life = 0; status == 0 && count && life < lives; life++) {
        size_t here = place_of(places, count, address[life]), at = here + 1;
        for (;; occupied[at] = 0) {
            at = (size_t)((char *)memchr(occupied + at, 1, count + 1 - at) - occupied);
            if (at == count || until[at] > born[life]) break;
        }
        if (at < count) gap[life] = (int64_t)((uint64_t)places[at] - (uint64_t)address[life]);
        if (!occupied[here] || until[here] < released[life]) until[here] = released[life];
        occupied[here] = 1;
    }
    free(occupied);
    free(until);
    return status;
}

static PyObject *gaps_above(PyObject *Py_UNUSED(module), PyObject *args)
{
    Py_buffer address, born, released, places, gap;
    if (!PyArg_ParseTuple(args, "y*y*y*y*w*", &address, &born, &released, &places, &gap)) return NULL;
    PyObject *result = NULL;
    if (gap.len != address.len || born.len * 2 != address.len || released.len != born.len) {
        PyErr_SetString(PyExc_ValueError, "the columns do not match");
    } else {
        int status;
        Py_BEGIN_ALLOW_THREADS
        status = sweep(address.buf, born.buf, released.buf, gap.buf, address.len / 8, places.buf, places.len / 8);
        Py_END_ALLOW_THREADS
        result = status < 0 ? PyErr_NoMemory() : Py_NewRef(Py_None);
    }
    Py_buffer *buffers[] = {&address, &born, &released, &places, &gap};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++) PyBuffer_Release(buffers[i]);
    return result;
}

/* No Python code runs here, so the list can't change: the table's keys and values are exact ints. */
static PyObject *numbers_by_identity(PyObject *Py_UNUSED(module), PyObject *args)
{
    PyObject *objects, *known;
    if (!PyArg_ParseTuple(args, "O!O!", &PyList_Type, &objects, &PyDict_Type, &known)) return NULL;
    PyObject *numbers = PyBytes_FromStringAndSize(NULL, PyList_GET_SIZE(objects) * sizeof(int32_t));
    for (Py_ssize_t i = 0; numbers && i < PyList_GET_SIZE(objects); i++) {
        PyObject *key = PyLong_FromVoidPtr(PyList_GET_ITEM(objects, i));
        PyObject *number = key ? PyDict_GetItemWithError(known, key) : NULL;
        if (number) {
            ((int32_t *)PyBytes_AS_STRING(numbers))[i] = (int32_t)PyLong_AsLong(number);
        } else {
            if (!PyErr_Occurred()) PyErr_SetObject(PyExc_KeyError, key);
            Py_CLEAR(numbers);
        }
        Py_XDECREF(key);
    }
    return numbers;
}

static PyMethodDef methods[] = {
    {"next_at_address", next_at_address, METH_VARARGS, NULL},
    {"gaps_above", gaps_above, METH_VARARGS, NULL},
    {"numbers_by_identity", numbers_by_identity, METH_VARARGS, NULL},
    {0},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "kernels", .m_methods = methods};

PyMODINIT_FUNC PyInit_kernels(void) { return PyModuleDef_Init(&module); }
