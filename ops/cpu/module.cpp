#include "cpu/bind.h"

// NB_MODULE pastes its argument into names, so the macro must be expanded first.
#define DEFINE_MODULE(name) NB_MODULE(name, m)

DEFINE_MODULE(MODULE_NAME) {
  for (auto bind : binders()) bind(m);
}
