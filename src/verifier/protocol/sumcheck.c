#include "verifier/protocol/sumcheck.h"

// h(r) = h(0) + r (h(1) - h(0)) + r (r - 1) h(inf), where h(1) - h(0) = scale (claim - times h(0)).
static Ext finish_round(Messages *messages, Affine *claim, Ext scale, int64_t times,
                        const Ext polynomial[2]) {
    const Affine at_zero = message_single(messages, polynomial);
    const Affine leading = message_single(messages, polynomial ? polynomial + 1 : NULL);
    const Ext r = channel_challenge(&messages->channel);
    const Affine rise = affine_add(messages, *claim, ext_of_signed(-times), at_zero);
    *claim = affine_add(messages, affine_add(messages, at_zero, ext_mul(r, scale), rise),
                        ext_mul(r, ext_sub(r, ext_of(1))), leading);
    return r;
}

// claim = h(0) + h(1). That fixes h(1), which is therefore not sent, and needs no check.
Ext sumcheck_round(Messages *messages, Affine *claim, const Ext polynomial[2]) {
    return finish_round(messages, claim, ext_of(1), 2, polynomial);
}

// claim = (1 - z) h(0) + z h(1), which fixes h(1) unless z = 0.
Ext sumcheck_round_at(Messages *messages, Affine *claim, Ext z, const Ext polynomial[2]) {
    channel_require(&messages->channel, !ext_is_zero(z), "a challenge is zero");
    return finish_round(messages, claim, ext_inverse(z), 1, polynomial);
}

void sumcheck_read(Messages *messages, Affine *claim, unsigned rounds, Ext *point) {
    while (rounds-- > 0)
        point[rounds] = sumcheck_round(messages, claim, NULL);
}
