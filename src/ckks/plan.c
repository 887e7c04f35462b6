#include "ckks/plan.h"

#include <math.h>

#include "base/log.h"

// Of the noise that scheme.c draws, and of rounding to an integer.
static const double NOISE_VARIANCE = 10.5, ROUNDING_VARIANCE = 1.0 / 12;
// An error as a fraction of the largest score that the norms allow. Unrelated unit vectors of 512
// coordinates score about 0.04, so past the first limit the ranking is noise.
static const double MOST_RELATIVE_ERROR = 0.1, QUIET_RELATIVE_ERROR = 0.001;

static double square(double x) {
    return x * x;
}

// A slot is the real part of a sum of N coefficients times roots of unity.
static double slot_error(const CkksParameters *parameters, double variance, double scale) {
    return sqrt(variance * (double)ckks_slots(parameters)) / scale;
}

// What a factor of the secret key, or of any other ternary polynomial, does to a variance.
static double ternary_gain(const CkksParameters *parameters) {
    return 2.0 / 3 * (double)parameters->degree;
}

// Dividing by a prime rounds both parts, and leaves r0 + r1 s.
static double division_variance(const CkksParameters *parameters) {
    return ROUNDING_VARIANCE * (1 + ternary_gain(parameters));
}

static double special_prime(const CkksParameters *parameters) {
    return (double)parameters->primes[parameters->prime_count - 1];
}

// Under the public key the noise is e u + e0 + e1 s, divided by the special prime if there is one.
double ckks_fresh_error(const CkksParameters *parameters, bool secret, double scale) {
    double variance = NOISE_VARIANCE * (secret ? 1 : 1 + 2 * ternary_gain(parameters));
    if (!secret && ckks_has_special_prime(parameters))
        variance = variance / square(special_prime(parameters)) + division_variance(parameters);
    return slot_error(parameters, variance + ROUNDING_VARIANCE, scale);
}

// Each digit, which is uniform under its prime, multiplies the noise of one item of the key.
static double switching_variance(const CkksParameters *parameters, unsigned limbs) {
    double digits = 0;
    for (unsigned j = 0; j < limbs; j++)
        digits += square((double)parameters->primes[j] / special_prime(parameters)) / 3;
    return digits * (double)parameters->degree * NOISE_VARIANCE + division_variance(parameters);
}

static Status check_not_too_long(const CkksParameters *parameters, const ClearVectors *vectors,
                                 const CkksLayout *layout) {
    const double limit = fmin(ckks_capacity(parameters, layout->limbs, square(layout->scale)),
                              CKKS_MAX_SCALED / layout->scale);
    REQUIRE(layout->max_norm < limit,
            "%s: vector %zu is too long, and its scores could overflow the modulus, which holds "
            "norms under %.3g at scale 2^%.0f; normalise the vectors, lower --scale, or make keys "
            "with more primes",
            vectors->name, vectors->norms.longest.index, limit, log2(layout->scale));
    return STATUS_OK;
}

// A query's scores are ranked by themselves, so every query must stand above the noise. In a
// gallery a few short vectors only score about zero, as they should.
static Status check_not_too_short(const ClearVectors *vectors, const CkksLayout *layout) {
    const Norms *norms = &vectors->norms;
    const double least = layout->error / MOST_RELATIVE_ERROR;
    const bool gallery = layout->content == CKKS_GALLERY;
    const Extreme judged = gallery ? norms->longest : norms->shortest;
    REQUIRE(judged.norm == 0 || judged.norm >= least,
            "%s: vector %zu%s is too short, and its scores would be lost in the noise, which needs "
            "norms over %.2g at scale 2^%.0f; normalise the vectors, or raise --scale, with keys "
            "of more primes if need be",
            vectors->name, judged.index, gallery ? ", the longest," : "", least,
            log2(layout->scale));
    if (norms->shortest.norm > 0 && layout->error > QUIET_RELATIVE_ERROR * norms->shortest.norm)
        log_warning("%s: the noise, %.2g, is over a thousandth of the norm of vector %zu, so its "
                    "scores will be imprecise; normalise the vectors, or raise --scale",
                    vectors->name, layout->error, norms->shortest.index);
    return STATUS_OK;
}

Status ckks_plan_encryption(const CkksParameters *parameters, const CkksKeys *keys,
                            const ClearVectors *vectors, CkksContent content, unsigned scale_bits,
                            CkksLayout *layout) {
    const bool secret = keys->secret.words != NULL;
    const double scale = exp2(scale_bits ? scale_bits : ckks_default_scale_bits(parameters));
    const size_t height = content == CKKS_QUERIES ? 1 : ckks_slots(parameters);
    *layout = (CkksLayout){.content = content,
                           .count = vectors->count,
                           .rows = div_ceil(vectors->count, height),
                           .columns = vectors->dim,
                           .parts = 2,
                           .limbs = ckks_fresh_limbs(parameters),
                           .has_seeds = secret,
                           .scale = scale,
                           .max_norm = coarse_norm(vectors->norms.longest.norm),
                           .error = ckks_fresh_error(parameters, secret, scale)};
    TRY(check_not_too_long(parameters, vectors, layout));
    return check_not_too_short(vectors, layout);
}

Status ckks_require_content(const char *name, const CkksLayout *layout, CkksContent content) {
    REQUIRE(
        layout->content == content, "%s holds encrypted %s, not %s; make them with --as %s", name,
        layout->content == CKKS_GALLERY ? "gallery vectors" : ckks_content_names[layout->content],
        content == CKKS_GALLERY ? "a gallery" : "queries", ckks_content_names[content]);
    return STATUS_OK;
}

static Status check_fit(const CkksParameters *parameters, const SearchInputs *inputs) {
    const CkksLayout *gallery = inputs->gallery, *encrypted = inputs->encrypted;
    const char *name = inputs->queries.name;
    const size_t dim = encrypted ? encrypted->columns : inputs->queries.dim;
    REQUIRE(!encrypted || encrypted->limbs == gallery->limbs,
            "%s has %u primes left and %s has %u; encrypt both at the same level", name,
            encrypted->limbs, inputs->gallery_name, gallery->limbs);
    REQUIRE(dim == gallery->columns,
            "the queries in %s have dimension %zu, but the gallery in %s has dimension %zu", name,
            dim, inputs->gallery_name, gallery->columns);
    REQUIRE(!encrypted || !ckks_has_special_prime(parameters) ||
                inputs->keys->relinearisation.words,
            "the queries in %s are encrypted, so --key must name a public file with a "
            "relinearisation key",
            name);
    REQUIRE(!inputs->hide_queries || inputs->keys->public_key.words,
            "to hide the queries, --key must name a public file with a public key");
    return STATUS_OK;
}

static Status refuse_query(const SearchInputs *inputs, Extreme query) {
    if (inputs->encrypted)
        return FAIL(STATUS_BAD_INPUT, "%s: a query has norm %g, and its scores %s",
                    inputs->queries.name, query.norm, status_message());
    return FAIL(STATUS_BAD_INPUT, "%s: query %zu has norm %g, and its scores %s",
                inputs->queries.name, query.index, query.norm, status_message());
}

static Status check_overflow(const CkksParameters *parameters, const SearchInputs *inputs,
                             double scale, Extreme longest) {
    const CkksLayout *gallery = inputs->gallery;
    const double capacity = ckks_capacity(parameters, gallery->limbs, gallery->scale * scale);
    const double limit =
        fmin(capacity / gallery->max_norm, inputs->encrypted ? INFINITY : CKKS_MAX_SCALED / scale);
    if (longest.norm < limit)
        return STATUS_OK;
    status_describe("could overflow the modulus: at these scales it holds scores under %.3g, and "
                    "this gallery allows norms under %.3g; normalise the vectors, or encrypt them "
                    "at a lower scale",
                    capacity, limit);
    return refuse_query(inputs, longest);
}

// With errors a in the gallery's vector g and b in the query q, a score's error is
// <a, q> + <g, b> + <a, b>, and then that of each step which follows the product.
static double score_error(const CkksParameters *parameters, const SearchInputs *inputs,
                          const ScorePlan *plan, double query_norm) {
    const CkksLayout *gallery = inputs->gallery;
    const double b = hypot(sqrt(ROUNDING_VARIANCE) / plan->query_scale,
                           inputs->encrypted ? inputs->encrypted->error : 0);
    // Encrypted errors are complex, and their imaginary parts multiply into the real one.
    const double crossed = (double)plan->dim * (inputs->encrypted ? 2 : 1);
    double variance = square(gallery->error * query_norm) + square(gallery->max_norm * b) +
                      crossed * square(gallery->error * b);
    if (plan->key.words)
        variance += square(slot_error(parameters, switching_variance(parameters, gallery->limbs),
                                      gallery->scale * plan->query_scale));
    if (plan->limbs < gallery->limbs)
        variance += square(slot_error(parameters, division_variance(parameters), plan->scale));
    if (inputs->hide_queries)
        variance += square(ckks_fresh_error(parameters, false, plan->scale));
    return sqrt(variance);
}

static Status check_underflow(const CkksParameters *parameters, const SearchInputs *inputs,
                              const ScorePlan *plan, Extreme shortest) {
    const CkksLayout *gallery = inputs->gallery;
    REQUIRE(gallery->error <= MOST_RELATIVE_ERROR * gallery->max_norm,
            "%s: no vector has a norm over %.2g, and the noise is %.2g, so the scores would be "
            "lost in it; normalise the vectors and encrypt them again",
            inputs->gallery_name, gallery->max_norm, gallery->error);
    if (shortest.norm == 0)
        return STATUS_OK;
    const double error = score_error(parameters, inputs, plan, shortest.norm);
    const double largest = gallery->max_norm * shortest.norm;
    if (error <= QUIET_RELATIVE_ERROR * largest)
        return STATUS_OK;
    if (error <= MOST_RELATIVE_ERROR * largest) {
        log_warning("%s: some scores will have an error of %.2g%% of the largest that they can be",
                    inputs->queries.name, 100 * error / largest);
        return STATUS_OK;
    }
    status_describe("would be lost in the noise: they are under %.2g, and their error is %.2g; "
                    "normalise the vectors, or encrypt them at a higher scale",
                    largest, error);
    return refuse_query(inputs, shortest);
}

Status ckks_plan_search(const CkksParameters *parameters, const SearchInputs *inputs,
                        ScorePlan *plan, CkksLayout *scores) {
    const CkksLayout *gallery = inputs->gallery, *encrypted = inputs->encrypted;
    TRY(check_fit(parameters, inputs));
    // Of encrypted queries only the bound is known. The short ones were refused at encryption.
    Norms norms = inputs->queries.norms;
    if (encrypted)
        norms.longest = norms.shortest = (Extreme){.norm = encrypted->max_norm};
    const double scale = encrypted ? encrypted->scale : gallery->scale;
    TRY(check_overflow(parameters, inputs, scale, norms.longest));
    *plan = ckks_plan_scores(parameters, gallery->columns, gallery->limbs, gallery->scale, scale,
                             encrypted ? &inputs->keys->relinearisation : NULL);
    TRY(check_underflow(parameters, inputs, plan, norms.shortest));
    // The error is published, so it tells no more of a query's norm than `max_norm` would.
    const double bound = encrypted ? encrypted->max_norm : coarse_norm(norms.longest.norm);
    *scores = (CkksLayout){.content = CKKS_SCORES,
                           .count = gallery->count,
                           .rows = encrypted ? encrypted->count : inputs->queries.count,
                           .columns = gallery->rows,
                           .parts = plan->parts,
                           .limbs = plan->limbs,
                           .scale = plan->scale,
                           .error = score_error(parameters, inputs, plan, bound)};
    return STATUS_OK;
}
