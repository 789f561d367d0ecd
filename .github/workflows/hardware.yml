# Runs the hardware check on a self-hosted runner that has an AMD GPU. docs/hardware.md sets one up.
name: hardware

# Not for pull requests, which would run anyone's code on the runner.
on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      faults:
        description: Also run the cases that can reset the GPU
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: hardware

jobs:
  check:
    # Without a runner, each push would wait for one for a day.
    if: vars.HAS_GPU_RUNNER == 'true'
    runs-on: [self-hosted, linux, amdgpu]
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: make hardware-check
        env:
          FAULTS: ${{ inputs.faults && '1' || '0' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: hardware-check
          path: hardware-check.tar.gz
