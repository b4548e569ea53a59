/**
 * What the commands that go through a whole tree share: {@link io.balefs.pack.work.ScratchDb} keeps their tables on
 * disk, and {@link io.balefs.pack.work.OrderedExecutor} runs their requests in parallel. A mount uses neither.
 */
package io.balefs.pack.work;
