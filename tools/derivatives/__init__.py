"""Measures the errors of derivatives against differences in MPFR."""
