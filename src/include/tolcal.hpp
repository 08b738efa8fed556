// tolcal for C++17: typed views, lambdas, and reports that free themselves. It only passes its
// arguments on to the C library, so tolcal.h says what everything means.
//
//     EXPECT_TRUE(tolcal::check_product(view(c, {m, n}), view(a, {m, k}), view(b, {k, n})));
//     CHECK(tolcal::check_kernel(kernel, reference, view(x, {m, n}), output<float>({m, n})));
//
// SPDX-License-Identifier: MIT
#ifndef TOLCAL_HPP
#define TOLCAL_HPP

#include <cstdint>
#include <cstdio>
#include <exception>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <ostream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tolcal.h"

// These are only named, so their headers may come before this one, after it, or not at all.
struct __half;
struct __nv_bfloat16;
struct __nv_fp8_e4m3;
struct __nv_fp8_e5m2;
struct __hip_bfloat16;
namespace Eigen
{
struct half;
struct bfloat16;
} // namespace Eigen
namespace cutlass
{
struct half_t;
struct bfloat16_t;
} // namespace cutlass

namespace tolcal
{
// ---- Types ----

namespace detail
{
template <class T> constexpr tolcal_dtype integer_dtype()
{
    static_assert(std::is_integral_v<T>,
                  "tolcal does not know this type: use TOLCAL_DTYPE(type, dtype)");
    constexpr tolcal_dtype types[2][4] = {{TOLCAL_U8, TOLCAL_U16, TOLCAL_U32, TOLCAL_U64},
                                          {TOLCAL_I8, TOLCAL_I16, TOLCAL_I32, TOLCAL_I64}};
    return types[std::is_signed_v<T>][(sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4)];
}
} // namespace detail

template <class T>
struct dtype_of : std::integral_constant<tolcal_dtype, detail::integer_dtype<T>()> {
};
} // namespace tolcal

// Says which format a type holds, outside any namespace: TOLCAL_DTYPE(c10::Half, TOLCAL_F16);
#define TOLCAL_DTYPE(type, dtype)                                                             \
    template <> struct tolcal::dtype_of<type> : std::integral_constant<tolcal_dtype, dtype> { \
    }

TOLCAL_DTYPE(bool, TOLCAL_BOOL);
TOLCAL_DTYPE(float, TOLCAL_F32);
TOLCAL_DTYPE(double, TOLCAL_F64);
TOLCAL_DTYPE(__half, TOLCAL_F16);
TOLCAL_DTYPE(__nv_bfloat16, TOLCAL_BF16);
TOLCAL_DTYPE(__nv_fp8_e4m3, TOLCAL_E4M3);
TOLCAL_DTYPE(__nv_fp8_e5m2, TOLCAL_E5M2);
TOLCAL_DTYPE(__hip_bfloat16, TOLCAL_BF16);
TOLCAL_DTYPE(Eigen::half, TOLCAL_F16);
TOLCAL_DTYPE(Eigen::bfloat16, TOLCAL_BF16);
TOLCAL_DTYPE(cutlass::half_t, TOLCAL_F16);
TOLCAL_DTYPE(cutlass::bfloat16_t, TOLCAL_BF16);
#if defined(__FLT16_MAX__) && !defined(__CUDACC__) && \
    (defined(__x86_64__) || defined(__clang__) || __GNUC__ >= 13)
TOLCAL_DTYPE(_Float16, TOLCAL_F16);
#endif
#if defined(__BFLT16_MAX__) && !defined(__CUDACC__)
TOLCAL_DTYPE(__bf16, TOLCAL_BF16);
#endif

namespace tolcal
{
// ---- Views ----

// A length or a stride, of any integer type.
struct Extent {
    template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
    constexpr Extent(T given) : value(static_cast<std::int64_t>(given))
    {
    }
    std::int64_t value;
};
using Extents = std::initializer_list<Extent>;

// Host memory that it does not own. Strides count elements.
template <class T> class View
{
  public:
    using value_type = std::remove_const_t<T>;

    // With no strides it is contiguous, and row-major.
    View(T *first, Extents shape, Extents strides = {})
    {
        if (shape.size() > TOLCAL_MAX_RANK || (strides.size() && strides.size() != shape.size()))
            throw std::invalid_argument("tolcal: a view has at most 8 axes, and a stride for each");
        array_.data = first;
        array_.dtype = dtype_of<value_type>::value;
        for (const Extent length : shape)
            array_.shape[array_.rank++] = length.value;
        make_contiguous();
        for (std::size_t axis = 0; axis < strides.size(); axis++)
            array_.strides[axis] = strides.begin()[axis].value;
    }

    explicit View(const tolcal_array &given) : array_(given)
    {
    }

    T *data() const
    {
        return static_cast<T *>(const_cast<void *>(array_.data));
    }
    int rank() const
    {
        return array_.rank;
    }
    std::int64_t extent(int axis) const
    {
        return array_.shape[axis];
    }
    std::int64_t stride(int axis) const
    {
        return array_.strides[axis];
    }
    const tolcal_array &array() const
    {
        return array_;
    }

    std::int64_t size() const
    {
        std::int64_t count = 1;
        for (int axis = 0; axis < rank(); axis++)
            count *= extent(axis);
        return count;
    }

    // By an index for each axis.
    template <class... Indices> T &operator()(Indices... indices) const
    {
        std::int64_t offset = 0;
        [[maybe_unused]] int axis = 0;
        ((offset += Extent(indices).value * stride(axis++)), ...);
        return data()[offset];
    }

    // By its place in row-major order, whatever the strides are. A place past the end does not wrap
    // round, so that a check sees the write.
    T &operator[](Extent place) const
    {
        std::int64_t offset = 0;
        for (int axis = rank() - 1; axis > 0; axis--) {
            offset += place.value % extent(axis) * stride(axis);
            place.value /= extent(axis);
        }
        return data()[offset + place.value * (rank() ? stride(0) : 1)];
    }

    // With its last two axes swapped, as a column-major matrix needs.
    View transposed() const
    {
        View turned = *this;
        if (const int last = rank() - 1; last > 0) {
            std::swap(turned.array_.shape[last], turned.array_.shape[last - 1]);
            std::swap(turned.array_.strides[last], turned.array_.strides[last - 1]);
        }
        return turned;
    }

    void make_contiguous()
    {
        std::int64_t next = 1;
        for (int axis = rank() - 1; axis >= 0; axis--) {
            array_.strides[axis] = next;
            next *= extent(axis);
        }
    }

  private:
    tolcal_array array_{};
};

template <class T> View<const T> view(const T *first, Extents shape, Extents strides = {})
{
    return {first, shape, strides};
}

// Of a std::vector, a std::span, a std::array or the like, which must hold just that many values.
template <class Container, class = std::enable_if_t<std::is_class_v<Container>>>
auto view(const Container &values, Extents shape)
{
    const auto made = view(std::data(values), shape);
    if (made.size() != Extent(std::size(values)).value)
        throw std::invalid_argument("tolcal: a view's shape does not fit its container's size");
    return made;
}

template <class Container> auto view(const Container &values)
{
    return view(std::data(values), {std::size(values)});
}

template <class T> View<const T> view(const View<T> &values)
{
    return View<const T>(values.array());
}

// One of a kernel's outputs. The library makes its memory.
template <class T> struct Output {
    View<T> layout;
};

template <class T> Output<T> output(Extents shape, Extents strides = {})
{
    return {View<T>(nullptr, shape, strides)};
}

// ---- Settings ----

// Each call sets the field of that name: Settings().order(TOLCAL_SERIAL).unit(TOLCAL_FMA).
class Settings
{
  public:
    // For any field that has no call of its own.
    tolcal_spec spec{};
    tolcal_options options{};
    tolcal_kernel kernel{};

    // clang-format off
    Settings &op(tolcal_op value) { return set(spec.op, value); }
    Settings &dtype(tolcal_dtype value) { return set(spec.dtype, value); }
    Settings &acc(tolcal_dtype value) { return set(spec.acc, value); }
    Settings &order(tolcal_order value) { return set(spec.order, value); }
    Settings &unit(tolcal_unit value) { return set(spec.unit, value); }
    Settings &alpha(double value) { return set(spec.alpha, decltype(spec.alpha) TOLCAL_SET(value)); }
    Settings &n(Extent value) { return set(spec.n, value.value); }
    Settings &scale(double value) { return set(spec.scale, value); }
    Settings &promote_every(Extent value) { return set(spec.promote_every, value.value); }
    Settings &false_alarm(double value) { return set(spec.false_alarm, value); }
    Settings &profile(const tolcal_profile *value) { return set(spec.profile, value); }
    Settings &equal_nan() { return set(options.equal_nan, true); }
    Settings &lenient() { return set(options.lenient, true); }
    Settings &precision(tolcal_dtype value) { return set(kernel.precision.dtype, value); }
    Settings &approximation(double value) { return set(kernel.approximation, value); }
    Settings &vary(std::uint32_t kinds = TOLCAL_VARY_ALL) { return set(kernel.vary.kinds, kinds); }
    // clang-format on

  private:
    template <class T> Settings &set(T &field, T value)
    {
        field = value;
        return *this;
    }
};

// ---- Results ----

// It is true after a pass. GoogleTest's EXPECT_TRUE and Catch2's CHECK print its text on a failure.
template <class Report> class Result
{
  public:
    // A pass that proves little is printed to stderr, as TOLCAL_CHECK() prints it.
    Result(Report *report, void (*release)(Report *)) : report_(report, release)
    {
        if (!report)
            throw std::bad_alloc();
        if (passed() && (report->notes & TOLCAL_WARNINGS))
            std::fputs(report->text, stderr);
    }

    bool passed() const
    {
        return report_->status == TOLCAL_OK;
    }
    explicit operator bool() const
    {
        return passed();
    }
    std::string text() const
    {
        return report_->text;
    }
    const Report *operator->() const
    {
        return report_.get();
    }

    // To GoogleTest's AssertionResult.
    template <class T, class = decltype(std::declval<T>().failure_message())> operator T() const
    {
        std::remove_const_t<T> result(passed());
        return result << text();
    }

    friend std::ostream &operator<<(std::ostream &out, const Result &result)
    {
        return out << result.text();
    }

  private:
    std::shared_ptr<Report> report_;
};

using Report = Result<tolcal_report>;
using KernelReport = Result<tolcal_kernel_report>;

// ---- Checking arrays ----

// Each array is a view or a container. The settings name the op; for a sum, also n and the scale.
template <class Actual, class Expected>
Report check(const Actual &actual, const Expected &expected, const Settings &settings)
{
    tolcal_report *report = nullptr;
    tolcal_check(&settings.spec, &view(actual).array(), &view(expected).array(), &settings.options,
                 &report);
    return {report, tolcal_report_free};
}

namespace detail
{
inline tolcal_node add_input(tolcal_graph *graph, const char *name, const tolcal_array &x)
{
    std::string shape;
    for (int axis = 0; axis < x.rank; axis++)
        shape += (axis ? "," : "") + std::to_string(x.shape[axis]);
    return tolcal_input(graph, name, x.dtype, shape.c_str());
}

// `build` declares the graph's inputs, and returns its output.
template <class Build>
Report validate(const tolcal_array &actual, const std::vector<tolcal_array> &inputs,
                const Settings &settings, Build build)
{
    const std::unique_ptr<tolcal_graph, void (*)(tolcal_graph *)> graph(tolcal_graph_new(),
                                                                        tolcal_graph_free);
    tolcal_output(graph.get(), "result", build(graph.get()));
    tolcal_run run{};
    run.inputs = inputs.data();
    run.input_count = inputs.size();
    run.outputs = &actual;
    run.output_count = 1;
    tolcal_report *report = nullptr;
    tolcal_validate(graph.get(), &settings.spec, &run, &settings.options, &report);
    return {report, tolcal_report_free};
}
} // namespace detail

// Against alpha * (a @ b) in double, which the library computes. Leading axes are a batch.
template <class Actual, class A, class B>
Report check_product(const Actual &actual, const A &a, const B &b, const Settings &settings = {})
{
    const auto &[has_alpha, alpha] = settings.spec.alpha;
    if (settings.spec.beta.value != 0 || settings.options.c)
        throw std::invalid_argument("tolcal: check_product adds no c; use check or check_kernel");
    const double factor = has_alpha ? alpha : 1;
    const std::vector<tolcal_array> inputs{view(a).array(), view(b).array()};
    return detail::validate(view(actual).array(), inputs, settings, [&](tolcal_graph *graph) {
        const tolcal_node left = detail::add_input(graph, "a", inputs[0]);
        const tolcal_node c = tolcal_matmul(graph, left, detail::add_input(graph, "b", inputs[1]));
        return factor == 1 ? c : tolcal_binary(graph, TOLCAL_MUL, c, tolcal_scalar(graph, factor));
    });
}

// Against the sums in double over the last axis of x.
template <class Actual, class X>
Report check_sum(const Actual &actual, const X &x, const Settings &settings = {})
{
    const std::vector<tolcal_array> inputs{view(x).array()};
    const bool keeps_axis = view(actual).rank() == inputs[0].rank;
    return detail::validate(view(actual).array(), inputs, settings, [&](tolcal_graph *graph) {
        const tolcal_node terms = detail::add_input(graph, "x", inputs[0]);
        return tolcal_reduce(graph, TOLCAL_SUM, terms, "-1", keeps_axis);
    });
}

// ---- Checking a kernel ----

namespace detail
{
template <class T, bool is_wide>
using Passed =
    std::conditional_t<is_wide, std::conditional_t<std::is_integral_v<T>, std::int64_t, double>, T>;

// Gathers the arguments of check_kernel().
struct Arguments {
    Settings settings;
    std::vector<tolcal_array> inputs, outputs;

    void add(const Settings &given)
    {
        settings = given;
    }
    template <class T> void add(const Output<T> &y)
    {
        outputs.push_back(y.layout.array());
    }
    template <class X> void add(const X &x)
    {
        inputs.push_back(view(x).array());
    }
};

// Gives each of them, in turn, the view that one call of a function gets for it.
template <bool is_wide> struct Cursor {
    const tolcal_array *inputs;
    void *const *outputs;

    std::tuple<> next(const Settings &)
    {
        return {};
    }

    template <class T> auto next(const Output<T> &y)
    {
        tolcal_array array = y.layout.array();
        array.data = *outputs++;
        array.dtype = dtype_of<Passed<T, is_wide>>::value;
        View<Passed<T, is_wide>> made(array);
        if (is_wide)
            made.make_contiguous();
        return std::make_tuple(made);
    }

    template <class X> auto next(const X &x)
    {
        using T = typename decltype(view(x))::value_type;
        return std::make_tuple(View<const Passed<T, is_wide>>(*inputs++));
    }

    // Braces, unlike a call's arguments, are evaluated in order.
    template <class... Given> auto views(const Given &...given)
    {
        const std::tuple<decltype(next(given))...> each{next(given)...};
        return std::apply([](const auto &...one) { return std::tuple_cat(one...); }, each);
    }
};

// A generic function need not compile for a type such as __half, so it is not tried on one.
template <class Function, class... T> constexpr bool takes(const std::tuple<View<T>...> *)
{
    if constexpr ((std::is_arithmetic_v<T> && ...))
        return std::is_invocable_v<Function &, View<T>...>;
    else
        return false;
}

template <class Kernel, class Reference, class... Given> struct Callbacks {
    Kernel &kernel;
    Reference &reference;
    std::tuple<const Given &...> given;
    std::exception_ptr thrown; // the last; it must not pass through C

    enum Role { KERNEL, EXACT, PLAIN };

    template <Role role>
    static tolcal_status call(void *context, const tolcal_array *inputs, void *const *outputs)
    {
        Callbacks &self = *static_cast<Callbacks *>(context);
        Cursor<role == EXACT> cursor{inputs, outputs};
        try {
            const auto views =
                std::apply([&](const auto &...x) { return cursor.views(x...); }, self.given);
            if constexpr (role == KERNEL)
                std::apply(self.kernel, views);
            else
                std::apply(self.reference, views);
            return TOLCAL_OK;
        } catch (const std::bad_alloc &) {
            return TOLCAL_NO_MEMORY;
        } catch (...) {
            self.thrown = std::current_exception();
            return TOLCAL_INVALID;
        }
    }
};
} // namespace detail

// Each argument is an input, which is a view or a container; an output(); or Settings. The kernel
// gets a view for each input and output, in the same order. The reference gets views of doubles, or
// of int64_t for integers. If it is generic, it is also run on the kernel's own types.
//
// A function refuses some inputs by throwing. If it refuses the given ones, this throws that too.
template <class Kernel, class Reference, class... Given>
KernelReport check_kernel(Kernel &&kernel, Reference &&reference, const Given &...given)
{
    using Own = detail::Callbacks<Kernel, Reference, Given...>;
    using Views = decltype(detail::Cursor<false>{}.views(given...));
    using WideViews = decltype(detail::Cursor<true>{}.views(given...));
    static_assert(detail::takes<Reference>(static_cast<const WideViews *>(nullptr)),
                  "the reference must take a view of doubles, or of int64_t, for each array");
    Own callbacks{kernel, reference, {given...}, nullptr};
    detail::Arguments all;
    (all.add(given), ...);

    tolcal_kernel test = all.settings.kernel;
    test.context = &callbacks;
    test.inputs = all.inputs.data();
    test.input_count = all.inputs.size();
    test.outputs = all.outputs.data();
    test.output_count = all.outputs.size();
    test.run = Own::template call<Own::KERNEL>;
    test.exact = Own::template call<Own::EXACT>;
    if constexpr (detail::takes<Reference>(static_cast<const Views *>(nullptr)))
        test.plain = Own::template call<Own::PLAIN>;

    tolcal_kernel_report *report = nullptr;
    tolcal_check_kernel(&all.settings.spec, &test, &all.settings.options, &report);
    KernelReport result(report, tolcal_kernel_report_free);
    if (result->status == TOLCAL_INVALID && callbacks.thrown)
        std::rethrow_exception(callbacks.thrown);
    return result;
}
} // namespace tolcal

#endif
