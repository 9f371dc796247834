// SPDX-License-Identifier: GPL-2.0-or-later
#include <linux/delay.h>
#include <linux/device.h>
#include <linux/firmware.h>
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/string.h>
#include <linux/uio_driver.h>

#include "lab_core.h"

#define FIRMWARE "lab/nic.bin"
#define BUILD_IS(name) (!strcmp(LAB_BUILD, name))

static int val;
module_param(val, int, 0644);
static char *msg = "";
module_param(msg, charp, 0444);
static bool flag;
module_param(flag, bool, 0444);
static int secret;
module_param(secret, int, 0);

static char firmware_text[64];

/* Makes this module depend on the in-tree uio. */
static void (*const in_tree_symbol)(struct uio_info *) __used = uio_event_notify;

static ssize_t lab_nic_read(struct file *file, char __user *to, size_t size, loff_t *offset)
{
	ssize_t copied;
	char *line = kasprintf(GFP_KERNEL, "build=%s core=%s firmware=%s val=%d msg=%s secret=%d\n",
			       LAB_BUILD, lab_core_build(), firmware_text, val, msg, secret);

	if (!line)
		return -ENOMEM;
	copied = simple_read_from_buffer(to, size, offset, line, strlen(line));
	kfree(line);
	return copied;
}

static const struct file_operations lab_nic_operations = {
	.owner = THIS_MODULE,
	.read = lab_nic_read,
};

static struct miscdevice lab_nic_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "lab_nic",
	.fops = &lab_nic_operations,
	.mode = 0444,
};

static int __init read_firmware(void)
{
	const struct firmware *firmware;
	struct device *device = root_device_register("lab_nic");
	int error;

	if (IS_ERR(device))
		return PTR_ERR(device);
	error = request_firmware(&firmware, FIRMWARE, device);
	if (!error) {
		memcpy(firmware_text, firmware->data, min(firmware->size, sizeof(firmware_text) - 1));
		*strchrnul(firmware_text, '\n') = '\0';
		release_firmware(firmware);
	}
	root_device_unregister(device);
	return error;
}

static int __init lab_nic_init(void)
{
	int *volatile nowhere = NULL;
	int error = read_firmware();

	if (error) {
		pr_err("lab_nic: no firmware " FIRMWARE "\n");
		return error;
	}
	if (BUILD_IS("fails")) {
		pr_err("lab_nic: the device did not answer\n");
		return -EIO;
	}
	if (BUILD_IS("oopses"))
		*nowhere = 1;
	if (BUILD_IS("panics"))
		panic("lab_nic: this build panics");
	if (BUILD_IS("slow"))
		ssleep(20);
	pr_info("lab_nic: build %s is up\n", LAB_BUILD);
	return misc_register(&lab_nic_device);
}
module_init(lab_nic_init);

static void __exit lab_nic_exit(void)
{
	while (BUILD_IS("hangs"))
		ssleep(60);
	misc_deregister(&lab_nic_device);
}
module_exit(lab_nic_exit);

MODULE_DESCRIPTION("A driver with dependencies, firmware, parameters and a device node");
MODULE_FIRMWARE(FIRMWARE);
MODULE_LICENSE("GPL");
