/* Independent chains of multiply-adds in registers: the most that one core can do. */
typedef float vec __attribute__((vector_size(VECTOR_BYTES)));

#define CHAINS(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define START(i) vec sum##i = x * (float)i;
#define STEP(i) sum##i = sum##i * x + x;
#define ADD(i) +sum##i[0] * sum##i[1]

/* Does `multiply_adds` float32 multiply-adds. */
float spin(double multiply_adds, float seed)
{
    vec x = {0};
    for (unsigned i = 0; i < sizeof x / sizeof seed; i++) x[i] = seed / (float)(i + 2);
    CHAINS(START)
    for (long n = (long)(multiply_adds / (12 * sizeof x / sizeof seed)); n > 0; n--) {
        CHAINS(STEP)
    }
    return CHAINS(ADD);
}
