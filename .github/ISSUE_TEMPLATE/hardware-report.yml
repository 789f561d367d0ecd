name: Report from a real GPU
description: Tell us how rocr-rs ran on your GPU. A pass is as useful as a failure.
title: 'GPU report: '
body:
  - type: markdown
    attributes:
      value: |
        Install rocr-rs on the machine with the GPU, and run:

        ```sh
        rocr check
        ```

        It writes `hardware-check.tar.gz`, in which the names of the host and the user are replaced.
        The files inside are plain text, so you can read them first.
  - type: textarea
    id: archive
    attributes:
      label: The archive
      description: Drop `hardware-check.tar.gz` here. If none was written, paste what `rocr check` and `rocr doctor` print.
    validations:
      required: true
  - type: input
    id: gpu
    attributes:
      label: The GPU
      placeholder: Radeon RX 7900 XTX
    validations:
      required: true
  - type: textarea
    id: program
    attributes:
      label: Your own program
      description: If one went wrong, give its command and output, and say whether it works on AMD's runtime.
  - type: textarea
    id: kernel-log
    attributes:
      label: The kernel's log
      description: After a hang or a reset, paste what `sudo dmesg | grep -iE 'amdgpu|kfd'` prints.
      render: text
