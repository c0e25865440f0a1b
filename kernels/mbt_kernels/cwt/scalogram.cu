// The scalogram on a GPU. Coefficients live in shared memory only. Any block size works.
// WINDOW, ROWS and SIDE are defined by the caller.

constexpr int SIZE = 2 * WINDOW;  // twice a power of four: one radix-2 pass, then radix-4 passes
constexpr int POOL = WINDOW / SIDE;

// One spare slot in 32 keeps the strides of the early passes off a single memory bank.
__device__ inline int slot(int point) { return point + (point >> 5); }

__device__ inline float2 times(float2 a, float2 b) {
    return make_float2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// Grid (ROWS, transforms, windows): a block filters one window at one scale and pools it to SIDE columns.
extern "C" __global__ void filter_rows(
    const float2* halves,    // (windows, SIZE / 2 + 1)
    const float2* spectra,   // (transforms, ROWS, SIZE), in the FFT's order
    const int* views,        // (transforms, 2)
    const int* order,        // (SIZE,) the bin at each point
    const float2* twiddles,  // per pass and butterfly: 1, w, w^2, w^3
    float* rows,             // (windows, view_count, ROWS, SIDE)
    int view_count
) {
    __shared__ float2 work[SIZE + SIZE / 32];
    const int row = blockIdx.x, transform = blockIdx.y;
    const long long window = blockIdx.z;
    const float2* half = halves + window * (SIZE / 2 + 1);
    const float2* filter = spectra + (transform * ROWS + row) * SIZE;

    for (int p = 2 * threadIdx.x; p < SIZE; p += 2 * blockDim.x) {
        const int k = order[p];  // The next point is bin k + SIZE / 2, the mirror of SIZE / 2 - k.
        const float2 mirror = half[SIZE / 2 - k];
        const float2 a = times(half[k], filter[p]);
        const float2 b = times(make_float2(mirror.x, -mirror.y), filter[p + 1]);
        work[slot(p)] = make_float2(a.x + b.x, a.y + b.y);
        work[slot(p + 1)] = make_float2(a.x - b.x, a.y - b.y);
    }
    __syncthreads();

    twiddles += 2;  // past those of the radix-2 pass, which are 1
    for (int quarter = 2; quarter < SIZE; twiddles += 4 * quarter, quarter *= 4) {
        for (int butterfly = threadIdx.x; butterfly < SIZE / 4; butterfly += blockDim.x) {
            const int k = butterfly & (quarter - 1), at = 4 * (butterfly - k) + k;
            const float2 a = work[slot(at)];
            const float2 b = times(work[slot(at + 2 * quarter)], twiddles[4 * k + 2]);
            const float2 c = times(work[slot(at + quarter)], twiddles[4 * k + 1]);
            const float2 d = times(work[slot(at + 3 * quarter)], twiddles[4 * k + 3]);
            const float2 sum = make_float2(a.x + b.x, a.y + b.y), diff = make_float2(a.x - b.x, a.y - b.y);
            const float2 odd = make_float2(c.x + d.x, c.y + d.y), turn = make_float2(d.y - c.y, c.x - d.x);
            work[slot(at)] = make_float2(sum.x + odd.x, sum.y + odd.y);
            work[slot(at + quarter)] = make_float2(diff.x + turn.x, diff.y + turn.y);
            work[slot(at + 2 * quarter)] = make_float2(sum.x - odd.x, sum.y - odd.y);
            work[slot(at + 3 * quarter)] = make_float2(diff.x - turn.x, diff.y - turn.y);
        }
        __syncthreads();
    }

    const int first_view = views[2 * transform], second_view = views[2 * transform + 1];
    const bool paired = first_view != second_view;
    for (int column = threadIdx.x; column < SIDE; column += blockDim.x) {
        float first = 0, second = 0;
        for (int point = 0; point < POOL; ++point) {
            const float2 value = work[slot(column * POOL + point)];
            first += paired ? fabsf(value.x) : sqrtf(value.x * value.x + value.y * value.y);
            second += fabsf(value.y);
        }
        rows[((window * view_count + first_view) * ROWS + row) * SIDE + column] = first;
        if (paired) rows[((window * view_count + second_view) * ROWS + row) * SIDE + column] = second;
    }
}

__device__ inline float pixel(const float* rows, int index) {
    const int row = index / SIDE, column = index % SIDE;
    const int near = row / 2, far = near + (row % 2 ? 1 : -1);
    const float value = rows[near * SIDE + column];
    return far < 0 || far == ROWS ? value : 0.75f * value + 0.25f * rows[far * SIDE + column];
}

// Grid (windows * views): a block interpolates one view and scales it to 0..1. Its size is a power of two.
extern "C" __global__ void finish_views(const float* rows, float* images, float* means) {
    __shared__ float lows[1024], highs[1024], totals[1024];
    const long long view = blockIdx.x;
    const int thread = threadIdx.x;
    rows += view * ROWS * SIDE;

    float low = rows[0], high = rows[0], total = 0;
    for (int index = thread; index < SIDE * SIDE; index += blockDim.x) {
        const float value = pixel(rows, index);
        low = fminf(low, value), high = fmaxf(high, value), total += value;
    }
    lows[thread] = low, highs[thread] = high, totals[thread] = total;
    __syncthreads();
    for (int gap = blockDim.x / 2; gap > 0; gap /= 2) {
        if (thread < gap) {
            lows[thread] = fminf(lows[thread], lows[thread + gap]);
            highs[thread] = fmaxf(highs[thread], highs[thread + gap]);
            totals[thread] += totals[thread + gap];
        }
        __syncthreads();
    }

    low = lows[0];
    const float gain = highs[0] > low ? (1 + 2e-7f) / (highs[0] - low) : 0;
    for (int index = thread; index < SIDE * SIDE; index += blockDim.x)
        images[view * SIDE * SIDE + index] = fminf(fmaxf((pixel(rows, index) - low) * gain, 0.f), 1.f);
    if (thread == 0) means[view] = (totals[0] / (SIDE * SIDE) - low) * gain;
}
