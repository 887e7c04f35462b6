// Files that cannot be made again.
#pragma once

#include "cluster/cluster.h"

// Collective. Refuses a result that would replace a key or a public model, which the frame cannot
// see when no option names them. `format` is the result's, and may replace its like.
Status check_replaceable(Cluster *cluster, const char *path, const char *format);
