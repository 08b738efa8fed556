// A PyTorch device that computes on the CPU, and differs from it as an accelerator does. Its
// tensors do not mix with the host's. It has a caching allocator, a generator, an autocast and an
// autograd thread of its own, and it can be told to refuse doubles, as Apple's GPUs do.
#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <ATen/autocast_mode.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <ATen/native/CPUFallback.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <mutex>
#include <vector>

namespace
{
using at::IntArrayRef;
using at::Tensor;
using std::optional;

constexpr c10::DeviceType TYPE = c10::DeviceType::PrivateUse1;
// NOLINTBEGIN(cert-err58-cpp): neither can throw on these constants
const c10::Device DEVICE(TYPE, 0);
const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);
// NOLINTEND(cert-err58-cpp)
bool has_doubles = true;

// ---- Memory ----

// A freed block keeps its content, and is the first to be given out again.
class CachingAllocator : public c10::Allocator
{
    static constexpr size_t GRAIN = 512;
    std::mutex lock;
    std::map<size_t, std::vector<void *>> unused;
    std::map<void *, size_t> sizes;

    static void release(void *block)
    {
        CachingAllocator &self = instance();
        const std::lock_guard<std::mutex> held(self.lock);
        if (block)
            self.unused[self.sizes[block]].push_back(block);
    }

  public:
    // It is never destroyed, since tensors may outlive this library's statics.
    static CachingAllocator &instance()
    {
        static auto *const one = new CachingAllocator;
        return *one;
    }

    c10::DataPtr allocate(size_t bytes) override
    {
        const size_t size = (bytes + GRAIN - 1) / GRAIN * GRAIN;
        const std::lock_guard<std::mutex> held(lock);
        std::vector<void *> &blocks = unused[size];
        void *block = nullptr;
        if (!blocks.empty()) {
            block = blocks.back();
            blocks.pop_back();
        } else if (size) {
            block = std::memset(std::aligned_alloc(GRAIN, size), 0, size);
            sizes[block] = size;
        }
        return {block, block, release, DEVICE};
    }

    void copy_data(void *to, const void *from, size_t bytes) const override
    {
        std::memcpy(to, from, bytes);
    }
};

void resize_storage(const c10::Storage &storage, size_t bytes)
{
    c10::DataPtr block = CachingAllocator::instance().allocate(bytes);
    if (storage.data() && bytes)
        std::memcpy(block.get(), storage.data(), std::min(bytes, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(block));
    storage.set_nbytes(bytes);
}

void make_room(const Tensor &x)
{
    const size_t needed =
        at::detail::computeStorageNbytes(x.sizes(), x.strides(), x.itemsize(), x.storage_offset());
    if (x.numel() && needed > x.storage().nbytes())
        resize_storage(x.storage(), needed);
}

// The same memory, as a tensor of the CPU.
Tensor on_host(const Tensor &x)
{
    if (x.is_cpu())
        return x;
    Tensor view = at::from_blob(x.data_ptr(), x.sizes(), x.strides(), x.scalar_type());
    view._set_conj(x.is_conj());
    view._set_neg(x.is_neg());
    return view;
}

// ---- The ops that cannot fall back on the CPU ----

at::ScalarType checked_type(optional<at::ScalarType> given)
{
    const at::ScalarType type = c10::dtype_or_default(given);
    TORCH_CHECK_TYPE(has_doubles || (type != at::kDouble && type != at::kComplexDouble),
                     "this device has no float64");
    return type;
}

Tensor empty(IntArrayRef shape, optional<at::ScalarType> type, optional<at::Layout>,
             optional<at::Device>, optional<bool>, optional<at::MemoryFormat> format)
{
    return at::detail::empty_generic(shape, &CachingAllocator::instance(), KEYS, checked_type(type),
                                     format);
}

Tensor empty_strided(IntArrayRef shape, IntArrayRef strides, optional<at::ScalarType> type,
                     optional<at::Layout>, optional<at::Device>, optional<bool>)
{
    return at::detail::empty_strided_generic(shape, strides, &CachingAllocator::instance(), KEYS,
                                             checked_type(type));
}

const Tensor &resize(const Tensor &x, IntArrayRef shape, optional<at::MemoryFormat> format)
{
    if (x.sizes() != shape)
        x.unsafeGetTensorImpl()->set_sizes_contiguous(shape);
    if (format)
        x.unsafeGetTensorImpl()->empty_tensor_restride(*format);
    make_room(x);
    return x;
}

Tensor copy(const Tensor &from, const Tensor &to, bool)
{
    if (to.numel())
        on_host(to).copy_(on_host(from));
    return to;
}

Tensor resize_and_copy(const Tensor &from, const Tensor &to)
{
    return ::copy(from, ::resize(to, from.sizes(), {}), false);
}

Tensor &set_storage(Tensor &x, c10::Storage storage, int64_t offset, IntArrayRef shape,
                    IntArrayRef strides)
{
    c10::TensorImpl *const own = x.unsafeGetTensorImpl();
    own->set_storage_keep_dtype(std::move(storage));
    own->set_storage_offset(offset);
    if (strides.data())
        own->set_sizes_and_strides(shape, strides);
    else
        own->set_sizes_contiguous(shape);
    make_room(x);
    return x;
}

at::Scalar read_scalar(const Tensor &x)
{
    return on_host(x).item();
}

Tensor convolution(const Tensor &x, const Tensor &weight, const optional<Tensor> &bias,
                   IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                   bool is_transposed, IntArrayRef output_padding, int64_t groups)
{
    const optional<Tensor> shift = bias && bias->defined() ? optional(bias->cpu()) : std::nullopt;
    return at::convolution(x.cpu(), weight.cpu(), shift, stride, padding, dilation, is_transposed,
                           output_padding, groups)
        .to(DEVICE);
}

std::tuple<Tensor, Tensor, Tensor> convolution_backward(const Tensor &gradient, const Tensor &x,
                                                        const Tensor &weight, IntArrayRef stride,
                                                        IntArrayRef padding, IntArrayRef dilation,
                                                        bool is_transposed,
                                                        IntArrayRef output_padding, int64_t groups,
                                                        std::array<bool, 3> wanted)
{
    const auto moved = [](const Tensor &y) { return y.defined() ? y.to(DEVICE) : y; };
    const std::array<int64_t, 1> channels{gradient.size(1)};
    const auto [of_x, of_weight, of_bias] = at::convolution_backward(
        gradient.cpu(), x.cpu(), weight.cpu(), IntArrayRef(channels), stride, padding, dilation,
        is_transposed, output_padding, groups, wanted);
    return {moved(of_x), moved(of_weight), moved(of_bias)};
}

// Its schema does not say that it writes the statistics, so the fallback would lose them.
std::tuple<Tensor, Tensor, Tensor> batch_norm(const Tensor &x, const optional<Tensor> &weight,
                                              const optional<Tensor> &bias,
                                              const optional<Tensor> &mean,
                                              const optional<Tensor> &variance, bool is_training,
                                              double momentum, double eps)
{
    const auto shared = [](const optional<Tensor> &y) {
        return y && y->defined() ? optional(on_host(*y)) : std::nullopt;
    };
    const auto [y, saved_mean, saved_scale] =
        at::native_batch_norm(on_host(x), shared(weight), shared(bias), shared(mean),
                              shared(variance), is_training, momentum, eps);
    return {y.to(DEVICE), saved_mean.to(DEVICE), saved_scale.to(DEVICE)};
}

// PyTorch sends an accelerator to these two fused ops. As a GPU's do, they compute in f32.
std::tuple<Tensor, Tensor> dropout(const Tensor &x, double chance, optional<bool>)
{
    const Tensor mask = at::empty_like(x, at::kBool).bernoulli_(1 - chance);
    const Tensor wide = x.to(at::promote_types(x.scalar_type(), at::kFloat));
    return {(wide * mask * (1 / (1 - chance))).to(x.scalar_type()), mask};
}

std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor &of_input, const Tensor &of_hidden,
                                             const Tensor &cell, const optional<Tensor> &input_bias,
                                             const optional<Tensor> &hidden_bias)
{
    const at::ScalarType type = cell.scalar_type();
    Tensor sums = of_input.to(at::promote_types(type, at::kFloat)) + of_hidden;
    if (input_bias && hidden_bias && input_bias->defined())
        sums = sums + *input_bias + *hidden_bias;
    const std::vector<Tensor> gates = sums.chunk(4, 1);
    const Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
    return {(gates[3].sigmoid() * next.tanh()).to(type), next.to(type), sums.to(type)};
}

// ---- Every other op ----

at::Generator &generator()
{
    static at::Generator own = at::detail::createCPUGenerator(1);
    return own;
}

void swap_generators()
{
    at::Generator hosts = at::detail::getDefaultCPUGenerator();
    const Tensor state = hosts.get_state();
    hosts.set_state(generator().get_state());
    generator().set_state(state);
}

// As on a GPU, only a scalar or a list of indices may come from the host.
void fall_back(const c10::OperatorHandle &op, torch::jit::Stack *stack)
{
    for (const c10::IValue &argument : torch::jit::last(*stack, op.schema().arguments().size())) {
        const bool is_array =
            argument.isTensor() && argument.toTensor().defined() && argument.toTensor().dim() > 0;
        TORCH_CHECK(!is_array || !argument.toTensor().is_cpu(), op.schema().name(),
                    " has tensors on two devices");
    }
    if (!op.hasTag(at::Tag::nondeterministic_seeded)) {
        at::native::cpu_fallback(op, stack);
        return;
    }
    swap_generators();
    const auto undo = c10::make_scope_exit(swap_generators);
    at::native::cpu_fallback(op, stack);
}

// ---- What PyTorch asks of a device ----

struct Guard : c10::impl::DeviceGuardImplInterface {
    c10::DeviceType type() const override
    {
        return TYPE;
    }
    c10::DeviceIndex deviceCount() const noexcept override
    {
        return 1;
    }
    void setDevice(c10::Device) const override
    {
    }
    void uncheckedSetDevice(c10::Device) const noexcept override
    {
    }
    c10::Device getDevice() const override
    {
        return DEVICE;
    }
    c10::Device exchangeDevice(c10::Device) const override
    {
        return DEVICE;
    }
    c10::Stream getStream(c10::Device) const noexcept override
    {
        return c10::Stream(c10::Stream::DEFAULT, DEVICE);
    }
    c10::Stream getDefaultStream(c10::Device) const override
    {
        return getStream(DEVICE);
    }
    c10::Stream exchangeStream(c10::Stream) const noexcept override
    {
        return getStream(DEVICE);
    }
    void record(void **, const c10::Stream &, c10::DeviceIndex, c10::EventFlag) const override
    {
    }
    void block(void *, const c10::Stream &) const override
    {
    }
    bool queryStream(const c10::Stream &) const override
    {
        return true;
    }
    void synchronizeStream(const c10::Stream &) const override
    {
    }
    bool queryEvent(void *) const override
    {
        return true;
    }
};

struct Hooks : at::PrivateUse1HooksInterface {
    bool isBuilt() const override
    {
        return true;
    }
    bool isAvailable() const override
    {
        return true;
    }
    bool hasPrimaryContext(c10::DeviceIndex) const override
    {
        return true;
    }
    at::Generator getNewGenerator(c10::DeviceIndex) const override
    {
        return at::detail::createCPUGenerator();
    }
    void resizePrivateUse1Bytes(const c10::Storage &storage, size_t bytes) const override
    {
        resize_storage(storage, bytes);
    }
};
} // namespace

C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);

TORCH_LIBRARY(standin, ops)
{
    c10::SetAllocator(TYPE, &CachingAllocator::instance());
    at::RegisterPrivateUse1HooksInterface(new Hooks);
    ops.def("allow_doubles", [](bool are_allowed) { has_doubles = are_allowed; });
    ops.def("random_state", [] { return generator().get_state(); });
    ops.def("set_random_state", [](const Tensor &state) { generator().set_state(state); });
    ops.def("seed", [](int64_t seed) { generator().set_current_seed(uint64_t(seed)); });
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, ops)
{
    ops.impl("empty.memory_format", empty);
    ops.impl("empty_strided", empty_strided);
    ops.impl("resize_", resize);
    ops.impl("_copy_from", copy);
    ops.impl("_copy_from_and_resize", resize_and_copy);
    ops.impl("_local_scalar_dense", read_scalar);
    ops.impl("convolution_overrideable", convolution);
    ops.impl("convolution_backward_overrideable", convolution_backward);
    ops.impl("native_batch_norm", batch_norm);
    ops.impl("native_dropout", dropout);
    ops.impl("_thnn_fused_lstm_cell", lstm_cell);
    ops.impl("set_.source_Storage_storage_offset", set_storage);
    ops.impl("set_.source_Storage",
             static_cast<Tensor &(*)(Tensor &, c10::Storage)>(at::native::set_));
    ops.impl("set_.source_Tensor", at::native::set_tensor_);
    ops.impl("is_set_to", at::native::is_set_to);
    ops.impl("as_strided", at::native::as_strided_tensorimpl);
    ops.impl("view", at::native::view);
    ops.impl("_reshape_alias", at::native::_reshape_alias);
    ops.impl("unfold", at::native::unfold);
    ops.impl("view_as_real", at::native::view_as_real);
    ops.impl("view_as_complex", at::native::view_as_complex);
}

// copy() reads these bits itself. To resolve them first would take a copy, and so on for ever.
TORCH_LIBRARY_IMPL(aten, Conjugate, ops)
{
    ops.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, Negative, ops)
{
    ops.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, ops)
{
    ops.fallback(torch::CppFunction::makeFromBoxedFunction<fall_back>());
}

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, ops)
{
    ops.fallback(torch::CppFunction::makeFallthrough());
}

namespace at::autocast // where the macro looks for its names
{
TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1, m)
{
    KERNEL_PRIVATEUSEONE(mm, lower_precision_fp)
    KERNEL_PRIVATEUSEONE(matmul, lower_precision_fp)
    KERNEL_PRIVATEUSEONE(linear, lower_precision_fp)
}
} // namespace at::autocast
