name: Simulated AMD GPU
description: >-
  Installs rocr-rs, and gives a simulated AMD GPU to each later step that has `shell: simulated-gpu {0}`.

inputs:
  gpu:
    description: The GPUs, separated by commas. `kfdsim --help` lists them.
    default: gfx942
  options:
    description: More options for kfdsim, separated by spaces, such as `--check`
    default: ''
  archive:
    description: The path or URL of a rocr-rs archive. The default is that of this action's own release.
    default: ''

outputs:
  prefix:
    description: The folder that rocr-rs is installed in
    value: ${{ steps.install.outputs.prefix }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      run: '"$GITHUB_ACTION_PATH/packaging/set-up-job"'
      env:
        GPU: ${{ inputs.gpu }}
        OPTIONS: ${{ inputs.options }}
        ARCHIVE: ${{ inputs.archive }}
        REPOSITORY: ${{ github.action_repository || github.repository }}
