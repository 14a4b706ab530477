"""A user's module, to which the pickles in stored/ refer by name."""

import lastbit as lb


@lb.fuse
def cubed(x):
    return x * x * x


class Scaled:
    def __init__(self, scale):
        self.scale = scale

    @lb.fuse
    def apply(self, x):
        return lb.erf(x) * self.scale
