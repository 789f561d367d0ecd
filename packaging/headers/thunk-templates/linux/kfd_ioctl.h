/* Programs find the kernel's interface here. The debugger's part needs the headers of Linux 6.5. */

#include <linux/kfd_ioctl.h>
