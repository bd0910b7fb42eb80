// The Cube's calls by hand, in a file that is built once for each kind of core, and IterateAll.
#include "kernel_operator.h"

using namespace AscendC;

namespace {

[[maybe_unused]] constexpr uint16_t SIDE = 32;

template <typename T> GlobalTensor<T> in_gm(GM_ADDR address) {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer((__gm__ T *)address);
    return tensor;
}

} // namespace

// c = -(a @ b.T): the Cube core multiplies, and each vector core negates half.
extern "C" __global__ __aicore__ void by_hand(GM_ADDR a, GM_ADDR b, GM_ADDR c) {
    KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIC_1_2);
#ifdef __DAV_CUBE__
    const LocalTensor<half> l1(TPosition::A1, 0, 2 * SIDE * SIDE);
    const LocalTensor<half> left(TPosition::A2, 0, SIDE * SIDE);
    const LocalTensor<half> right(TPosition::B2, 0, SIDE * SIDE);
    const LocalTensor<float> sums(TPosition::CO1, 0, SIDE * SIDE);
    const Nd2NzParams layout(1, SIDE, SIDE, 0, SIDE, SIDE, 1, 0);
    DataCopy(l1, in_gm<half>(a), layout);
    DataCopy(l1[SIDE * SIDE], in_gm<half>(b), layout);
    PipeBarrier<PIPE_ALL>();
#if __NPU_ARCH__ == 2201
    LoadData(left, l1, LoadData2DParams{0, 2, 2, 0, 0, false, 0});
    LoadData(left[512], l1[256], LoadData2DParams{0, 2, 2, 0, 0, false, 0});
#else
    LoadData(left, l1, LoadData2DParamsV2{0, 0, 2, 2, 2, 2, false, 0});
#endif
    LoadData(right, l1[SIDE * SIDE], LoadData2DParams{0, 4, 1, 0, 0, false, 0});
    PipeBarrier<PIPE_ALL>();
    Mmad(sums, left, right, MmadParams(SIDE, SIDE, SIDE, 0, false, true));
    PipeBarrier<PIPE_ALL>();
    Fixpipe(in_gm<float>(c), sums, FixpipeParamsV220(SIDE, SIDE, SIDE, SIDE, false));
    CrossCoreSetFlag<2, PIPE_FIX>(3);
#else
    static_cast<void>(a), static_cast<void>(b);
    const LocalTensor<float> rows(TPosition::VECIN, 0, 512);
    const auto own = in_gm<float>(c)[512 * GetSubBlockIdx()];
    CrossCoreWaitFlag(3);
    DataCopy(rows, own, 512);
    PipeBarrier<PIPE_ALL>();
    Muls(rows, rows, -1.0F, 512);
    PipeBarrier<PIPE_ALL>();
    DataCopy(own, rows, 512);
#endif
}

// c = windows @ b.T, for a row of 16 pixels of 16 channels, padded with 2s, and a filter 3 wide.
// A `flaw` other than 0 misuses one call.
extern "C" __global__ __mix__(1, 0) void windows(GM_ADDR a, GM_ADDR b, GM_ADDR c, uint32_t flaw) {
    static constexpr IsResetLoad3dConfig kept = {false, false};
    static constexpr FixpipeConfig rows = {CO2Layout::ROW_MAJOR};
    const LocalTensor<half> l1(TPosition::A1, 0, 1024);
    const LocalTensor<half> left(TPosition::A2, 0, 768);
    const LocalTensor<half> right(TPosition::B2, 0, 768);
    const LocalTensor<float> sums(TPosition::CO1, 0, 256);
    const uint8_t pads[] = {1, 1, 0, 0};
    const uint8_t none[] = {0, 0, 0, 0};
    DataCopy(l1, in_gm<half>(a), 256);
    DataCopy(l1[256], in_gm<half>(b), Nd2NzParams(flaw == 1 ? 2 : 1, 16, 48, 0, 48, 16, 1, 8));
    PipeBarrier<PIPE_ALL>();
    if (flaw != 2) {
        SetFmatrix(1, 16, pads, FmatrixMode::FMATRIX_LEFT);
    }
    if (flaw != 3) {
        SetLoadDataPaddingValue(half(2));
    }
    SetLoadDataRepeat({0, 1, 0, 1});
    LoadData3DParamsV2<half> window(none, 9, 9, 16, 48, 16, 0, 0, 1, 1, 3, 1, 1, 1, false,
                                    flaw == 4, 0);
    LoadData<half, kept>(left, l1, window);
    window.channelSize = 0; // which moves nothing
    LoadData(left, l1[256], window);
    LoadData(right, l1[256], LoadData2DParams{0, 3, 1, 0, 0, false, 0});
    if (flaw == 5) {
        LoadDataWithTranspose(right, l1, LoadData2dTransposeParams{2, 2, 1, 0, 0, 1});
    }
    PipeBarrier<PIPE_ALL>();
    Mmad(sums, left, right, MmadParams(16, 16, 48, 0, false, true));
    PipeBarrier<PIPE_ALL>();
    const FixpipeParamsV220 result(16, 16, 16, 16, false);
    if (flaw == 6) {
        Fixpipe<float, float, rows>(LocalTensor<float>(TPosition::VECIN, 0, 256), sums, result);
    }
    Fixpipe(in_gm<float>(c), sums, result);
}

// c = a @ b.T, requantised: its first 16 rows by `word`, and the next 16 by a word for each column.
extern "C" __global__ __mix__(1, 0) void quantised(GM_ADDR a, GM_ADDR b, GM_ADDR words, GM_ADDR c,
                                                   uint64_t word) {
    const LocalTensor<int8_t> l1(TPosition::A1, 0, 1024);
    const LocalTensor<uint64_t> scales(TPosition::C1, 1024, 16);
    const LocalTensor<int8_t> left(TPosition::A2, 0, 512);
    const LocalTensor<int8_t> right(TPosition::B2, 0, 512);
    const LocalTensor<int32_t> sums(TPosition::CO1, 0, 256);
    DataCopy(l1, in_gm<int8_t>(a), 512);
    DataCopy(l1[512], in_gm<int8_t>(b), 512);
    DataCopy(scales, in_gm<uint64_t>(words), 16);
    PipeBarrier<PIPE_ALL>();
    LoadData(left, l1, LoadData2DParams{0, 1, 1, 0, 0, false, 0});
    LoadData(right, l1[512], LoadData2DParams{0, 1, 1, 0, 0, false, 0});
    PipeBarrier<PIPE_ALL>();
    Mmad(sums, left, right, MmadParams(16, 16, 32, 0, false, true));
    PipeBarrier<PIPE_ALL>();
    FixpipeParamsV220 result(16, 16, 16, 16, false);
    result.quantPre = QuantMode_t::REQ8;
    result.deqScalar = word;
    Fixpipe(in_gm<int8_t>(c), sums, result);
    result.quantPre = QuantMode_t::VREQ8;
    Fixpipe(in_gm<int8_t>(c)[256], sums, scales, result);
}

extern "C" __global__ __mix__(1, 1) void all_at_once(GM_ADDR a, GM_ADDR b, GM_ADDR c,
                                                     TCubeTiling tiling, bool turned) {
    using Operand = MatmulType<TPosition::GM, CubeFormat::ND, half, true>;
    TPipe pipe;
    Matmul<Operand, Operand, MatmulType<TPosition::GM, CubeFormat::ND, float>> product;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), product, &tiling);
    product.SetTensorA(in_gm<half>(a), turned);
    product.SetTensorB(in_gm<half>(b), turned);
    product.IterateAll(in_gm<float>(c));
}
