/**
 * The checks of {@code balefs doctor}.
 */
package io.balefs.doctor;
