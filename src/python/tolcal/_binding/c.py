"""libtolcal's structs and functions, as tolcal.h declares them. A test holds the two together."""

import ctypes
from collections.abc import Sequence
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_double,
    c_int,
    c_int64,
    c_size_t,
    c_uint32,
    c_uint64,
    c_void_p,
)
from pathlib import Path
from typing import Any

OK, MISMATCH, INVALID, NO_MEMORY = range(4)
TRIAL_REFERENCE, TRIAL_NOISY, TRIAL_REPLAY, TRIAL_BOUNDS = range(4)
HAS_SUM, HAS_F32_PRODUCT, HAS_NARROW_PRODUCT, HAS_FUNCTION, HAS_F64 = (1 << i for i in range(5))
AS_KEYWORDS = 2
MAX_RANK = 8
MESSAGE_SIZE = 256
FEWEST_RUNS = 7
WANTS_KERNEL, WANTS_EXACT, WANTS_PLAIN, WANTS_CHECK, WANTS_HASTE = (1 << i for i in range(5))
ROUNDED_STEPS, ROUNDED_CONSTANTS, ROUNDED_TABLES, NARROW_STEPS = range(4)
ARGUMENT, STILL, SEED = range(3)
VARY_SIZE, VARY_ALL = 1 << 7, (1 << 9) - 1
KINK_REACH = 6

Message = c_char * MESSAGE_SIZE


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Number(Structure):
    _fields_ = [("is_set", c_bool), ("value", c_double)]


class Spec(Structure):
    _fields_ = [
        *fields(c_int, "op dtype dtype_b acc out order"),
        *fields(c_int64, "n outputs"),
        *fields(c_double, "scale scale_b"),
        *fields(c_int, "unit reference"),
        ("false_alarm", c_double),
        ("profile", c_void_p),
        *fields(c_int, "reference_order partial"),
        ("split_k", c_int64),
        *fields(Number, "alpha beta"),
        ("scale_c", c_double),
        *fields(Number, "atol rtol"),
        ("rule", c_int),
        ("worst_case", c_bool),
        ("slack", c_double),
        ("signs", c_int),
        ("promote_every", c_int64),
        *fields(c_double, "low high"),
        ("own_op", c_char_p),
    ]


class Tolerance(Structure):
    _fields_ = [
        *fields(c_double, "atol rtol rms typical_max rms_relative"),
        ("profile", c_char_p),
        ("notes", c_uint64),
        ("message", Message),
    ]


class Array(Structure):
    _fields_ = [
        ("data", c_void_p),
        *fields(c_int, "dtype rank"),
        *fields(c_int64 * MAX_RANK, "shape strides"),
    ]


class Options(Structure):
    _fields_ = [
        *fields(POINTER(Array), "a b c"),
        ("axes", c_uint32),
        *fields(POINTER(Array), "row_pointers row_indices n scale"),
        *fields(c_bool, "equal_nan strict"),
        ("file", c_char_p),
        ("line", c_int64),
        ("message", c_char_p),
        ("advice", c_int),
        ("keep_arrays", c_bool),
        ("cause_budget", c_int64),
        ("lenient", c_bool),
    ]


class Report(Structure):
    pass


Report._fields_ = [
    ("status", c_int),
    *fields(c_char_p, "text json"),
    *fields(c_int64, "count failures actual_nans actual_infinities"),
    *fields(c_int64, "expected_nans expected_infinities"),
    *fields(c_double, "max_error max_ulps rms_error mean_error headroom"),
    *fields(c_uint64, "notes causes"),
    ("scale_source", c_int),
    ("spec", POINTER(Spec)),
    ("tolerance", POINTER(Tolerance)),
    ("output", c_char_p),
    ("next", POINTER(Report)),
    ("resolution", c_double),
    ("wide_outputs", c_int64),
    ("likeliest", c_uint64),
    *fields(POINTER(c_double), "reference allowances"),
    *fields(c_double, "single_resolution relative_error noise_headroom"),
]


class Noise(Structure):
    _fields_ = [
        *fields(c_double, "per_scale relative aligned per_argument per_argument_relative absolute"),
        *fields(c_double, "bias aligned_bias repeating stalled stall_agreement worst"),
        ("systematic", c_bool),
        ("notes", c_uint64),
        ("profile", c_void_p),
        ("message", Message),
        *fields(c_double, "most_grains chain"),
    ]


class Trial(Structure):
    _fields_ = [
        ("kind", c_int),
        ("spec", POINTER(Spec)),
        ("seed", c_uint64),
        ("shared", c_bool),
        ("site", c_int64),
        ("narrow", c_int),
        ("values", POINTER(Array)),
        *fields(c_uint64, "notes has"),
        ("profile", c_void_p),
        ("text", Message),
        *fields(c_int64, "cost split_k block"),
        ("rounds_total", c_bool),
    ]


Evaluator = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(Trial))


class Computation(Structure):
    _fields_ = [
        ("evaluate", Evaluator),
        ("context", c_void_p),
        ("outputs", POINTER(Array)),
        ("output_count", c_size_t),
        ("names", POINTER(c_char_p)),
        ("expected", POINTER(Array)),
    ]


class Precision(Structure):
    _fields_ = [("dtype", c_int), ("bits", c_double), ("reference", c_bool)]


class KernelReport(Structure):
    _fields_ = [
        *fields(c_int, "status verdict"),
        *fields(c_char_p, "text json"),
        ("runs", c_int),
        *fields(c_double, "lasting noise bits resolution"),
        ("first", POINTER(Report)),
        ("notes", c_uint64),
        ("variant", c_char_p),
        ("inputs", POINTER(Array)),
        ("input_count", c_size_t),
    ]


class Nudging(Structure):
    _fields_ = [
        ("run", c_int),
        ("size", c_double),
        ("powers_of_two", c_bool),
        ("wide_size", c_double),
    ]


class WeightNudging(Structure):
    _fields_ = [("run", c_int), ("unshared", c_bool), ("through", c_int), ("size", c_double)]


class Variation(Structure):
    _fields_ = [
        ("kinds", c_uint32),
        ("factors", POINTER(c_double)),
        ("factor_count", c_size_t),
        ("seconds", c_double),
    ]


class InputUse(Structure):
    _fields_ = [("name", c_char_p), ("role", c_int), ("is_complex", c_bool)]


class NudgedRun(Structure):
    _fields_ = [
        ("nudging", Nudging),
        *fields(POINTER(Array), "actual exact plain"),
        ("text", Message),
        *fields(c_int, "rounded_to control"),
        ("wants", c_uint32),
        *fields(POINTER(Array), "inputs layouts"),
        ("has_same_inputs", c_bool),
        ("weights", WeightNudging),
        ("variant", c_char_p),
        *fields(c_double, "progress false_alarm"),
        ("cannot_check", c_bool),
        ("weight_count", c_int),
        *fields(Message, "overrun changed"),
    ]


RunEvaluator = ctypes.CFUNCTYPE(c_int, c_void_p, POINTER(NudgedRun))


class Runs(Structure):
    _fields_ = [
        ("evaluate", RunEvaluator),
        ("context", c_void_p),
        ("output_count", c_size_t),
        ("names", POINTER(c_char_p)),
        ("inputs", POINTER(Array)),
        ("input_count", c_size_t),
        ("passed", POINTER(c_bool)),
        ("allowances", POINTER(Array)),
        ("resolutions", POINTER(c_double)),
        ("precision", Precision),
        ("never_upcasts", c_bool),
        ("uses", POINTER(InputUse)),
        ("approximation", c_double),
        ("vary", Variation),
        *fields(c_bool, "can_resize is_called_once is_backward"),
    ]


class Comparison(Structure):
    _fields_ = [
        *fields(POINTER(Array), "actual expected exact allowances noise"),
        *fields(c_double, "atol rtol"),
        *fields(c_bool, "is_relative_to_actual is_faulty"),
    ]


class Appraisal(Structure):
    _fields_ = [
        ("resolution", c_double),
        ("zeros_pass", c_bool),
        *fields(c_double, "flake_chance atol rtol largest"),
        ("message", Message),
        ("obstacle", c_char_p),
        ("difference", c_double),
        ("has_no_numbers", c_bool),
    ]


library = ctypes.CDLL(str(Path(__file__).parents[1] / "libtolcal.so"))
library.tolcal_version.restype = c_char_p
library.tolcal_find_profile.restype = c_void_p
library.tolcal_word_text.restype = c_char_p
library.tolcal_variant_kind_name.restype = c_char_p
library.tolcal_note_name.restype = c_char_p
library.tolcal_note_name.argtypes = [c_uint64]


def array_of(kind: Any, values: Sequence[Any]) -> Any:
    return (kind * len(values))(*values)


def as_message(text: str) -> bytes:
    """One line that fits a message."""
    whole = " ".join(text.split()).encode(errors="replace")
    return whole[: MESSAGE_SIZE - 1].decode(errors="ignore").encode()


def dtype_word(dtype: int) -> str:
    word: bytes = library.tolcal_word_text(b"dtype", dtype)
    return word.decode()


def note_names(notes: int) -> set[str]:
    names = (library.tolcal_note_name(1 << bit) for bit in range(64) if notes >> bit & 1)
    return {name.decode() for name in names}
