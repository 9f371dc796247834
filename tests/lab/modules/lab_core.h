/* SPDX-License-Identifier: GPL-2.0-or-later */
const char *lab_core_build(void);
