/* Stands for an extension: it is handed pointers, and PyTorch sees nothing of what it does. */
#include <math.h>

void normalise(const float *x, float *y, int rows, int n, float eps);
void tanh_through_exp(const float *x, float *y, int n);

void normalise(const float *x, float *y, int rows, int n, float eps)
{
    for (int row = 0; row < rows; row++, x += n, y += n) {
        float squares = 0;
        for (int i = 0; i < n; i++)
            squares += x[i] * x[i];
        const float scale = 1 / sqrtf(squares / (float)n + eps);
        for (int i = 0; i < n; i++)
            y[i] = x[i] * scale;
    }
}

void tanh_through_exp(const float *x, float *y, int n)
{
    for (int i = 0; i < n; i++)
        y[i] = 1 - 2 / (expf(2 * x[i]) + 1);
}
