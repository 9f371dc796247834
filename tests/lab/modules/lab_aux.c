// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/module.h>

#include "lab_core.h"

static int __init lab_aux_init(void)
{
	pr_info("lab_aux: build=%s core=%s\n", LAB_BUILD, lab_core_build());
	return 0;
}
module_init(lab_aux_init);

static void __exit lab_aux_exit(void)
{
}
module_exit(lab_aux_exit);

MODULE_DESCRIPTION("A second user of lab_core");
MODULE_LICENSE("GPL");
