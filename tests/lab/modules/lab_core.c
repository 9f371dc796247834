// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>

#include "lab_core.h"

const char *lab_core_build(void)
{
	return LAB_BUILD;
}
EXPORT_SYMBOL_GPL(lab_core_build);

MODULE_DESCRIPTION("A library that the lab's drivers share");
MODULE_LICENSE("GPL");
