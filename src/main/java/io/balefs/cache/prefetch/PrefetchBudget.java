package io.balefs.cache.prefetch;

import java.util.concurrent.atomic.AtomicLong;

/** An allowance for speculative work, earned by what readers really ask for. */
public final class PrefetchBudget {
    private final AtomicLong balance;
    private final long most;

    public PrefetchBudget(long initial, long most) {
        this.balance = new AtomicLong(initial);
        this.most = most;
    }

    public void earn(long amount) {
        if (balance.get() < most) {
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
