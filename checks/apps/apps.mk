# What the runtime costs whole applications. docs/performance.md describes ONLY, ROUNDS, DETAILS, LINUX and GPU.

.PHONY: bench-apps bench-apps-slice

bench-apps: lib kfdsim
	$(BUILD) --package rocr-meter
	$(if $(LINUX),scripts/linux-root $(LINUX))
	@python3 checks/apps/bench.py --kfdsim $(OUT)/kfdsim --ours $(STAGE)/lib --meter $(OUT)/librocr_meter.so \
	  --only "$$ONLY" $(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(DETAILS),--details) $(if $(LINUX),--linux $(LINUX)) $(if $(GPU),--gpu $(GPU))

# Keeps the meter and the workloads working, with the software that CI has anyway.
bench-apps-slice: export ONLY := allocator,ipc,server
bench-apps-slice: ROUNDS := 1
bench-apps-slice: bench-apps
