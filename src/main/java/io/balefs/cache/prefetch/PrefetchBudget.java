package io.balefs.cache.prefetch;

import java.util.concurrent.atomic.AtomicLong;

/**
 * An allowance for prefetching, earned by what readers really ask for, so that a job which reads little causes little
 * traffic. The owner chooses the unit. Any thread may call.
 */
public final class PrefetchBudget {
    private final AtomicLong balance;
    private final long maxBalance;

    public PrefetchBudget(long initialBalance, long maxBalance) {
        this.balance = new AtomicLong(initialBalance);
        this.maxBalance = maxBalance;
    }

    /** Adds to the balance, unless the balance has reached its maximum. This also refunds what was spent and not used. */
    public void earn(long amount) {
        if (balance.get() < maxBalance) {
            balance.addAndGet(amount);
        }
    }

    public boolean covers(long amount) {
        return balance.get() >= amount;
    }

    /** Spends the amount if that leaves at least {@code reserve}. */
    public boolean spend(long amount, long reserve) {
        while (true) {
            long before = balance.get();
            if (before - amount < reserve) {
                return false;
            }
            if (balance.compareAndSet(before, before - amount)) {
                return true;
            }
        }
    }
}
