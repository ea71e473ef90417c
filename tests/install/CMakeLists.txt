# Quick checks of what is shipped, made from this build. scripts/check-install has the slow ones.
rankrun_end_to_end_tests(install)
