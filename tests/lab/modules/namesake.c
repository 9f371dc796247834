// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>

static int val;
module_param(val, int, 0644);

/* systemd's own modprobe.d passes this to any module called dummy. */
static int numdummies;
module_param(numdummies, int, 0);

MODULE_DESCRIPTION("Takes an in-tree module's name and drives nothing");
MODULE_LICENSE("GPL");
