// What to tell a user whose values break a rule of the circuit.
#pragma once

#include "verifier/circuit/circuit.h"

// The value is at `position` of the whole tensor. Names the node, the step and the sample, and
// never the value, which may be secret.
Status refuse_misfit(const Circuit *circuit, Tensor tensor, size_t position);

// What is wrong, and what to do about it.
const char *misfit_problem(Rule rule);
extern const char *const MISFIT_INDEX_PROBLEM;
// The step of training that such a refusal names, or 0. Every rank has the same message.
size_t misfit_step(const char *message);
