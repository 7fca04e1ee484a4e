/* One build of the kernels. setup.py defines FBP_ISA, FBP_ITEMSIZE and the table's name. */
#include "activations.h"
#include "elementwise.h"
#include "gram.h"
#include "losses.h"
#include "outer.h"
#include "packing.h"
#include "products.h"
#include "recurrence.h"
#include "row_products.h"
#include "triangular.h"
#include "updates.h"

#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)

const fbp_kernels FBP_TABLE = {
    .isa = NAME_OF(FBP_ISA),
    .itemsize = FBP_ITEMSIZE,
    .lanes = LANES,
    .rows_per_tile = LINE,
    .held_group = HELD_GROUP,
    .streamed_group = STREAMED_GROUP,
    .pack = pack,
    .unpack = unpack,
    .read_row = read_row,
    .write_row = write_row,
    .spread = spread,
    .collect = collect,
    .fill = fill,
    .multiply = multiply,
    .accumulate = accumulate,
    .moments = moments,
    .product = product,
    .outer = outer,
    .row_forward = row_forward,
    .row_backward = row_backward,
    .row_outer = row_outer,
    .activate = activate,
    .output = output,
    .loss = loss,
    .factor = factor,
    .gram = gram,
    .substitute = substitute,
    .sgd = sgd,
    .adam = adam,
    .rprop = rprop,
    .turn_products = turn_products,
    .recur = recur,
};
