// The Cube's calls: from L1 to L0, the product, and out of L0C.
#pragma once

#include <npucc/tensors.h>

// A mode that starts with V has a scale for each column. Those to fp8 are not simulated.
enum QuantMode_t : uint8_t {
    NoQuant,
    F322F16,
    F322BF16,
    DEQF16,
    VDEQF16,
    REQ8,
    VREQ8,
    QF322B8_PRE,
    VQF322B8_PRE,
#if __NPU_ARCH__ == 3510
    QS322BF16_PRE,
    VQS322BF16_PRE,
    QF322F16_PRE,
    VQF322F16_PRE,
    QF322BF16_PRE,
    VQF322BF16_PRE,
    QF322F32_PRE,
    VQF322F32_PRE,
#endif
};

namespace AscendC {

using ::QuantMode_t;

struct LoadData2DParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0;
    uint8_t sid = 0;
    uint16_t dstGap = 0;
    bool ifTranspose = false;
    uint8_t addrMode = 0;
};
using LoadData2dParams = LoadData2DParams;

struct LoadData2DParamsV2 {
    uint32_t mStartPosition = 0, kStartPosition = 0;
    uint16_t mStep = 0, kStep = 0;
    int32_t srcStride = 0;
    uint16_t dstStride = 0;
    bool ifTranspose = false;
    uint8_t sid = 0;
};

struct LoadData2dTransposeParams {
    uint16_t startIndex = 0;
    uint8_t repeatTimes = 0;
    uint16_t srcStride = 0, dstGap = 0, dstFracGap = 0;
    uint8_t addrMode = 0;
};

struct LoadDataRepeatParam {
    uint16_t repeatStride = 0;
    uint8_t repeatTime = 1, repeatMode = 0;
    uint16_t dstStride = 0;
};

enum class FmatrixMode : uint8_t { FMATRIX_LEFT, FMATRIX_RIGHT };

struct IsResetLoad3dConfig {
    bool isSetFMatrix = true, isSetPadding = true;
};
inline constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG = {};

template <typename T> struct InitConstValueParams {
    uint16_t repeatTimes = 0, blockNum = 0, dstGap = 0;
    T initValue = T();
};

enum class CO2Layout : uint8_t { NZ, ROW_MAJOR };

struct FixpipeConfig {
    CO2Layout format;
    bool isToUB = false;
};
inline constexpr FixpipeConfig CFG_NZ = {CO2Layout::NZ};
inline constexpr FixpipeConfig CFG_ROW_MAJOR = {CO2Layout::ROW_MAJOR};

// NOLINTBEGIN(misc-non-private-member-variables-in-classes): the vendor's structs have constructors
// too.
template <typename T> struct LoadData3DParamsV2 {
    LoadData3DParamsV2() = default;
    LoadData3DParamsV2(const uint8_t pads[4], uint16_t height, uint16_t width, uint16_t channels,
                       uint16_t k, uint16_t m, uint16_t k_start, uint16_t m_start, uint8_t stride_w,
                       uint8_t stride_h, uint8_t filter_w, uint8_t filter_h, uint8_t dilation_w,
                       uint8_t dilation_h, bool turns, bool small_k, T pad)
        : padList{pads[0], pads[1], pads[2], pads[3]}, l1H(height), l1W(width),
          channelSize(channels), kExtension(k), mExtension(m), kStartPt(k_start), mStartPt(m_start),
          strideW(stride_w), strideH(stride_h), filterW(filter_w), filterH(filter_h),
          dilationFilterW(dilation_w), dilationFilterH(dilation_h), enTranspose(turns),
          enSmallK(small_k), padValue(pad) {
    }
    uint8_t padList[4] = {};
    uint16_t l1H = 0, l1W = 0, channelSize = 0, kExtension = 0, mExtension = 0, kStartPt = 0,
             mStartPt = 0;
    uint8_t strideW = 1, strideH = 1, filterW = 1, filterH = 1, dilationFilterW = 1,
            dilationFilterH = 1;
    bool enTranspose = false, enSmallK = false;
    T padValue = T();
    bool filterSizeW = false, filterSizeH = false, fMatrixCtrl = false;
};

struct MmadParams {
    MmadParams() = default;
    MmadParams(uint16_t rows, uint16_t columns, uint16_t depth, uint8_t unit_flag, bool from_bias,
               bool from_zero)
        : m(rows), n(columns), k(depth), unitFlag(unit_flag), cmatrixSource(from_bias),
          cmatrixInitVal(from_zero) {
    }
    uint16_t m = 0, n = 0, k = 0;
    uint8_t unitFlag = 0;
    bool cmatrixSource = false, cmatrixInitVal = true, isBias = false, kDirectionAlign = false,
         disableGemv = false;
};

struct FixpipeParamsV220 {
    FixpipeParamsV220() = default;
    FixpipeParamsV220(uint16_t n, uint16_t m, uint16_t src_rows, uint32_t dst_pitch, bool relu)
        : nSize(n), mSize(m), srcStride(src_rows), dstStride(dst_pitch), reluEn(relu) {
    }
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    bool reluEn = false;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint16_t ndNum = 1, srcNdStride = 0, dstNdStride = 0;
    uint8_t unitFlag = 0;
};

template <CO2Layout layout = CO2Layout::ROW_MAJOR> struct FixpipeParamsArch3510 {
    FixpipeParamsArch3510() = default;
    FixpipeParamsArch3510(uint16_t n, uint16_t m, uint16_t src_rows, uint32_t dst_pitch)
        : nSize(n), mSize(m), srcStride(src_rows), dstStride(dst_pitch) {
    }
    uint16_t nSize = 0, mSize = 0, srcStride = 0;
    uint32_t dstStride = 0;
    bool reluEn = false;
    QuantMode_t quantPre = NoQuant;
    uint64_t deqScalar = 0;
    uint8_t unitFlag = 0, dualDstCtl = 0;
    bool subBlockId = false;
};
// NOLINTEND(misc-non-private-member-variables-in-classes)
template <CO2Layout layout = CO2Layout::ROW_MAJOR>
using FixpipeParamsC310 = FixpipeParamsArch3510<layout>;

} // namespace AscendC

namespace npucc {

constexpr int64_t fractal_bytes = 512;

inline const char *load_name(const Tensor &dst) {
    return dst.memory == NPUCC_ASC_L0B ? "load_l0b" : "load_l0a";
}

inline Tensor fractal_at(const Tensor &tensor, int64_t index) {
    return offset_by<uint8_t>(tensor, index * fractal_bytes);
}

// A transposing step moves one fractal of 16-bit elements, or two of any other width.
inline void load_two_axes(Core core, const Tensor &dst, const Tensor &src, size_t size,
                          const AscendC::LoadData2DParamsV2 &p) {
    const Tensor from = fractal_at(src, p.mStartPosition + int64_t{p.kStartPosition} * p.srcStride);
    if (!p.ifTranspose) {
        issue(core, load_name(dst), dst.type,
              {dst, from, p.mStep, 1, 1, p.kStep, p.srcStride, p.dstStride});
        return;
    }
    refuse_unless(core, (size != 1 || p.mStep % 2 == 0) && (size != 4 || p.kStep % 2 == 0),
                  "turning half of a square");
    if (size == 1) {
        issue(core, load_name(dst), dst.type,
              {dst, from, p.mStep / 2, 2, p.dstStride, p.kStep, p.srcStride, 2, true, 1, 1});
    } else if (size == 2) {
        issue(core, load_name(dst), dst.type,
              {dst, from, p.mStep, 1, p.dstStride, p.kStep, p.srcStride, 1, true});
    } else {
        issue(core, load_name(dst), dst.type,
              {dst, from, p.mStep, 1, 2 * p.dstStride, p.kStep / 2, 2 * p.srcStride, 1, true,
               p.srcStride, p.dstStride});
    }
}

inline void multiply(Core core, const Tensor &c, const Tensor &a, const Tensor &b, Tensor bias,
                     const AscendC::MmadParams &p) {
    int start = p.cmatrixInitVal && !p.isBias ? 0 : 1;
    if (bias.memory || (p.cmatrixSource && !p.cmatrixInitVal)) {
        start = 2;
    }
    if (bias.memory && p.cmatrixInitVal) {
        npucc_asc_warn(core, "has a bias, but cmatrixInitVal asks to start from 0; the bias is "
                             "added here, and may not be on a device");
    }
    if (!bias.memory) {
        bias = {NPUCC_ASC_BT, c.type, 0, 0};
    }
    const int64_t bytes = int64_t{(p.m + 15) / 16} * ((p.n + 15) / 16) * 1024;
    issue(core, "mmad", a.type,
          {{c, bytes},
           a,
           b,
           p.m,
           p.k,
           p.n,
           start,
           bias,
           p.unitFlag,
           p.kDirectionAlign,
           p.disableGemv,
           a.type != b.type});
}

// The field `scaling` for a mode, which must be one for these types.
inline int scaling_of(Core core, QuantMode_t mode, int32_t to, int32_t from) {
    struct Scaled {
        QuantMode_t by_tile, by_column;
        int32_t from, to;
    };
    static constexpr Scaled scaled[] = {
        {DEQF16, VDEQF16, I32, F16},
        {REQ8, VREQ8, I32, I8},
        {QF322B8_PRE, VQF322B8_PRE, F32, I8},
#if __NPU_ARCH__ == 3510
        {QS322BF16_PRE, VQS322BF16_PRE, I32, BF16},
        {QF322F16_PRE, VQF322F16_PRE, F32, F16},
        {QF322BF16_PRE, VQF322BF16_PRE, F32, BF16},
        {QF322F32_PRE, VQF322F32_PRE, F32, F32},
#endif
    };
    for (const Scaled &row : scaled) {
        if ((mode == row.by_tile || mode == row.by_column) && from == row.from &&
            (to == U8 ? I8 : to) == row.to) {
            return mode == row.by_tile ? 1 : 2;
        }
    }
    const bool names_cast = (mode == F322F16 && to == F16) || (mode == F322BF16 && to == BF16);
    const bool fits = mode == NoQuant ? to == from : names_cast && from == F32;
    if (!fits) {
        npucc_asc_fail(core, "field out of range: Fixpipe's quantPre does not give its "
                             "destination's type; it is never inferred");
    }
    return 0;
}

// `scales` has no memory in the calls that take none.
template <typename Params>
void fix(Core core, const Tensor &dst, const Tensor &src, const Tensor &scales,
         const AscendC::FixpipeConfig &config, const Params &p, int64_t pitch, int receiver,
         bool streams) {
    const int scaling = scaling_of(core, p.quantPre, dst.type, src.type);
    require(core, (scaling == 2) == (scales.memory != 0),
            "Fixpipe takes a tensor of scales when its quantPre starts with V, and only then");
    const uint64_t word = scaling == 1 ? p.deqScalar : 0;
    const bool to_bytes = dst.type == I8 || dst.type == U8;
    require(core, scaling != 1 || !to_bytes || (word >> 46 & 1) == (dst.type == I8),
            "bit 46 of deqScalar is 1 for a destination of int8_t, and 0 for uint8_t");
    const int64_t offset = to_bytes ? static_cast<int64_t>(word << 18) >> 55 : 0;
    const bool shifts = __NPU_ARCH__ == 2201 && src.type == I32 && (word >> 36 & 1);
    const bool to_l1 = dst.memory == NPUCC_ASC_L1;
    require(core, config.isToUB == (dst.memory == NPUCC_ASC_UB),
            "a FixpipeConfig has isToUB set for UB, and only for UB");
    refuse_unless(core, to_l1 == (config.format == AscendC::CO2Layout::NZ),
                  to_l1 ? "a Fixpipe of rows to L1" : "a Fixpipe of NZ to GM or UB");
    issue(core, to_l1 ? "fix_l1" : (dst.memory == NPUCC_ASC_UB ? "fix_ub" : "fix_gm"), dst.type,
          {dst, src, p.mSize, p.nSize, p.srcStride, pitch, p.reluEn, p.unitFlag, receiver, streams,
           scaling, static_cast<uint32_t>(word), offset, shifts ? (word >> 32 & 15) + 1 : 0,
           scaling == 2 ? Operand(scales, int64_t{p.nSize} * 8) : Operand(0)},
          src.type);
}

template <typename T> bool streams(const AscendC::GlobalTensor<T> &tensor) {
    return tensor.npucc_streams();
}
template <typename T> bool streams(const AscendC::LocalTensor<T> & /*tensor*/) {
    return false;
}

} // namespace npucc

namespace AscendC {

template <typename T>
void LoadData(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LoadData2DParams &p,
              NPUCC_CALLER) {
    npucc::Core core = NPUCC_CORE;
    npucc::refuse_unless(core, p.addrMode == 0 && (!p.ifTranspose || sizeof(T) == 2),
                         "this mode of LoadData");
    const npucc::Tensor from = npucc::fractal_at(src.npucc_raw(), p.startIndex);
    const char *name = npucc::load_name(dst.npucc_raw());
    if constexpr (__NPU_ARCH__ == 2201) {
        npucc::issue(core, name, npucc::element_of<T>(),
                     {dst.npucc_raw(), from, p.repeatTimes, p.srcStride, p.dstGap + 1, 1, 0, 0,
                      p.ifTranspose});
    } else { // 351x ignores the gap
        npucc::issue(
            core, name, npucc::element_of<T>(),
            {dst.npucc_raw(), from, 1, 1, 1, p.repeatTimes, p.srcStride, 1, p.ifTranspose});
    }
}

#if __NPU_ARCH__ == 3510
template <typename T>
void LoadData(const LocalTensor<T> &dst, const LocalTensor<T> &src,
              const LoadData2DParamsV2 &params, NPUCC_CALLER) {
    npucc::load_two_axes(NPUCC_CORE, dst.npucc_raw(), src.npucc_raw(), sizeof(T), params);
}
#endif

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T> &dst, const LocalTensor<T> &src,
                           const LoadData2dTransposeParams &p, NPUCC_CALLER) {
    constexpr int square = sizeof(T) == 2 ? 1 : 2;
    npucc::Core core = NPUCC_CORE;
    npucc::refuse_unless(core, p.addrMode == 0, "a LoadDataWithTranspose that counts down");
    npucc::require(core, __NPU_ARCH__ == 2201 || dst.npucc_raw().memory == NPUCC_ASC_L0B,
                   "on dav-3510 LoadDataWithTranspose goes only to L0B");
    npucc::issue(core, npucc::load_name(dst.npucc_raw()), npucc::element_of<T>(),
                 {dst.npucc_raw(), npucc::fractal_at(src.npucc_raw(), p.startIndex * square),
                  p.repeatTimes, p.srcStride * square, p.dstGap + 1, 1, 0, 0, true, 1,
                  p.dstFracGap + 1});
}

inline void SetLoadDataRepeat(const LoadDataRepeatParam &p, NPUCC_CALLER) {
    npucc::Core core = NPUCC_CORE;
    npucc::refuse_unless(core, p.repeatTime == 1, "a LoadData of windows that repeats");
    core->l0_stride = p.dstStride;
}

inline void SetFmatrix(uint16_t height, uint16_t width, const uint8_t pads[4],
                       const FmatrixMode &mode, NPUCC_CALLER) {
    npucc::Core core = NPUCC_CORE;
    npucc::require(core, mode == FmatrixMode::FMATRIX_LEFT, "SetFmatrix has only FMATRIX_LEFT");
    npucc::require(core, height >= 1 && height <= INT16_MAX && width >= 1 && width <= INT16_MAX,
                   "the sides of a feature map are 1 to 32767");
    core->image.height = height;
    core->image.width = width;
    for (int side = 0; side < 4; side++) {
        core->image.pads[side] = pads[side];
    }
}

template <typename T> void SetLoadDataPaddingValue(T value, NPUCC_CALLER) {
    static_assert(sizeof(T) <= 4, "a feature map has elements of at most 32 bits");
    npucc::Core core = NPUCC_CORE;
    core->image.pad_bytes = sizeof(T);
    core->image.pad_bits = 0;
    __builtin_memcpy(&core->image.pad_bits, &value, sizeof value);
}

template <typename T, const IsResetLoad3dConfig &config = IS_RESER_LOAD3D_DEFAULT_CONFIG>
void LoadData(const LocalTensor<T> &dst, const LocalTensor<T> &src, const LoadData3DParamsV2<T> &p,
              NPUCC_CALLER) {
    const bool is_empty = config.isSetFMatrix && (p.l1H == 0 || p.l1W == 0);
    if (config.isSetFMatrix && !is_empty) {
        SetFmatrix(p.l1H, p.l1W, p.padList, FmatrixMode::FMATRIX_LEFT, caller);
    }
    if (config.isSetPadding) {
        SetLoadDataPaddingValue(p.padValue, caller);
    }
    npucc::Core core = NPUCC_CORE;
    npucc::require(core, !p.enSmallK && !p.fMatrixCtrl, "enSmallK and fMatrixCtrl must be false");
    npucc::refuse_unless(core, !p.filterSizeW && !p.filterSizeH, "a filter of 256 or more");
    if (is_empty || p.channelSize == 0 || p.filterW == 0 || p.filterH == 0) {
        return;
    }
    const npucc_asc_image &image = core->image;
    const bool is_padded = image.pads[0] || image.pads[1] || image.pads[2] || image.pads[3];
    if (image.width == 0 || (is_padded && image.pad_bytes == 0)) {
        npucc_asc_fail(core, "inherited state: this LoadData needs %s first",
                       image.width == 0 ? "SetFmatrix" : "SetLoadDataPaddingValue");
    }
    npucc::refuse_unless(core, !is_padded || image.pad_bits == 0 || image.pad_bytes == sizeof(T),
                         "a padding value of another width than the elements");
    T pad;
    __builtin_memcpy(static_cast<void *>(&pad), &image.pad_bits, sizeof pad);
    const bool to_b = dst.npucc_raw().memory == NPUCC_ASC_L0B;
    const int dense = ((to_b || p.enTranspose ? p.kExtension : p.mExtension) + 15) / 16;
    npucc::refuse_unless(core, __NPU_ARCH__ == 2201 || core->l0_stride == dense,
                         "a LoadData of windows without SetLoadDataRepeat's dense dstStride");
    npucc::issue(core, "set_image", npucc::element_of<T>(),
                 {npucc::scalar_of(pad), image.width, image.height, image.pads[0], image.pads[1],
                  image.pads[2], image.pads[3]});
    npucc::issue(core, to_b ? "load3d_b" : "load3d", npucc::element_of<T>(),
                 {dst.npucc_raw(), src.npucc_raw(), p.mExtension, p.kExtension, p.mStartPt,
                  p.kStartPt, p.strideW, p.strideH, p.filterW, p.filterH, p.dilationFilterW,
                  p.dilationFilterH, p.channelSize, p.enTranspose && !to_b});
}

template <typename T>
void Fill(const LocalTensor<T> &dst, const InitConstValueParams<T> &p, NPUCC_CALLER) {
    npucc::issue(
        NPUCC_CORE, "fill_l1", npucc::element_of<T>(),
        {dst.npucc_raw(), npucc::scalar_of(p.initValue), p.blockNum, p.repeatTimes, p.dstGap});
}
template <typename T>
void InitConstValue(const LocalTensor<T> &dst, const InitConstValueParams<T> &params,
                    NPUCC_CALLER) {
    Fill(dst, params, caller);
}

template <typename C, typename A, typename B, typename Bias>
void Mmad(const LocalTensor<C> &c, const LocalTensor<A> &a, const LocalTensor<B> &b,
          const LocalTensor<Bias> &bias, const MmadParams &params, NPUCC_CALLER) {
    static_assert(std::is_same_v<C, std::conditional_t<std::is_same_v<A, int8_t>, int32_t, float>>,
                  "Mmad sums int8_t in int32_t, and floats in float");
    static_assert(std::is_same_v<A, B> || (std::is_enum_v<A> && std::is_enum_v<B>),
                  "only the two kinds of fp8 mix");
    static_assert(std::is_same_v<Bias, C>, "the bias has the type of the sums");
    npucc::multiply(NPUCC_CORE, c.npucc_raw(), a.npucc_raw(), b.npucc_raw(), bias.npucc_raw(),
                    params);
}
template <typename C, typename A, typename B>
void Mmad(const LocalTensor<C> &c, const LocalTensor<A> &a, const LocalTensor<B> &b,
          const MmadParams &params, NPUCC_CALLER) {
    Mmad(c, a, b, LocalTensor<C>(), params, caller);
}

inline void SetMMRowMajor(NPUCC_CALLER) {
    npucc::issue(NPUCC_CORE, "set_mmad_order", npucc::UNTYPED, {1});
}
inline void SetMMColumnMajor(NPUCC_CALLER) {
    npucc::issue(NPUCC_CORE, "set_mmad_order", npucc::UNTYPED, {0});
}

template <typename To, typename From, const FixpipeConfig &config = CFG_ROW_MAJOR,
          template <typename> class AnyTensor>
void Fixpipe(const AnyTensor<To> &dst, const LocalTensor<From> &src,
             const LocalTensor<uint64_t> &scales, const FixpipeParamsV220 &p, NPUCC_CALLER) {
    npucc::Core core = NPUCC_CORE;
    static_assert(!config.isToUB, "a Fixpipe to UB takes FixpipeParamsArch3510");
    npucc::require(core, p.srcNdStride <= 512, "Fixpipe's srcNdStride is at most 512");
    for (int i = 0; i < (config.format == CO2Layout::NZ ? p.ndNum > 0 : p.ndNum); i++) {
        npucc::fix(core, dst[i * p.dstNdStride].npucc_raw(),
                   src[i * p.srcNdStride * 256].npucc_raw(), scales.npucc_raw(), config, p,
                   p.dstStride, 0, npucc::streams(dst));
    }
}

#if __NPU_ARCH__ == 3510
template <typename To, typename From, const FixpipeConfig &config = CFG_ROW_MAJOR,
          template <typename> class AnyTensor>
void Fixpipe(const AnyTensor<To> &dst, const LocalTensor<From> &src,
             const LocalTensor<uint64_t> &scales, const FixpipeParamsArch3510<config.format> &p,
             NPUCC_CALLER) {
    npucc::Core core = NPUCC_CORE;
    npucc::refuse_unless(core, p.dualDstCtl <= 1, "a Fixpipe that splits by columns");
    constexpr uint32_t block = 32 / sizeof(To);
    npucc::refuse_unless(core, config.format != CO2Layout::NZ || p.dstStride % block == 0,
                         "a Fixpipe of NZ whose dstStride is not whole blocks");
    npucc::fix(core, dst.npucc_raw(), src.npucc_raw(), scales.npucc_raw(), config, p,
               config.format == CO2Layout::NZ ? p.dstStride / block : p.dstStride,
               p.dualDstCtl ? 2 : p.subBlockId, npucc::streams(dst));
}
#endif

template <typename To, typename From, const FixpipeConfig &config = CFG_ROW_MAJOR,
          template <typename> class AnyTensor>
void Fixpipe(const AnyTensor<To> &dst, const LocalTensor<From> &src, const FixpipeParamsV220 &p,
             NPUCC_CALLER) {
    Fixpipe<To, From, config>(dst, src, LocalTensor<uint64_t>(), p, caller);
}

#if __NPU_ARCH__ == 3510
template <typename To, typename From, const FixpipeConfig &config = CFG_ROW_MAJOR,
          template <typename> class AnyTensor>
void Fixpipe(const AnyTensor<To> &dst, const LocalTensor<From> &src,
             const FixpipeParamsArch3510<config.format> &p, NPUCC_CALLER) {
    Fixpipe<To, From, config>(dst, src, LocalTensor<uint64_t>(), p, caller);
}
#endif

} // namespace AscendC
