# Real GPU software on kfdsim. CASES holds shell patterns; checks/software/run describes GPUS, RUNTIMES, LINUX and CHECK.

.PHONY: software software-slice
export CASES GPUS RUNTIMES LINUX CHECK

software: lib kfdsim
	@set -f; checks/software/run $(OUT)/kfdsim $(STAGE)/lib $$CASES

# What CI has time for: the smallest packages, with the generators that are quick to seed, and two Python stacks.
software-slice: CASES := hip/* rocrand/generate@* rocrand/hipgraphs@* rocrand/kernel_mtgp32@* rocrand/kernel_philox* \
  cupy/example@* cupy/streams@* tinygrad/hip@*
software-slice: export GTEST_FILTER := */0:rocrand_kernel_*
software-slice: software
