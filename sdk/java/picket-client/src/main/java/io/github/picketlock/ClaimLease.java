package io.github.picketlock;

/** The lease of one claim that is on no session. */
final class ClaimLease extends Lease {
    private final Claim claim;
    private final LockOptions.Settings options;
    /** The lease reaches the maximum hold, so no renewal can extend it. */
    private volatile boolean capped;

    ClaimLease(Client client, Claim claim) {
        super(client, claim.id, "renew", requestedTtl(client, claim.spec));
        this.claim = claim;
        options = claim.spec.options();
    }

    static long requestedTtl(Client client, ClaimSpec spec) {
        return (spec.options().ttl != null ? spec.options().ttl : client.config.sessionTtl()).toNanos();
    }

    boolean isCapped() {
        return capped;
    }

    @Override
    void grant(Outcome granted) {
        Json terms = granted.result();
        long leaseMillis = terms.number("lease_ms", 0);
        if (terms.has("ttl_ms")) {
            ttl = Clock.fromMillis(terms.number("ttl_ms", 0));
            capped |= terms.number("max_hold_left_ms", Long.MAX_VALUE) <= leaseMillis;
        } else {
            // An older node reports neither. Only a maximum hold makes its renewal give less than the TTL.
            boolean shortRenewal = isStarted() && Clock.fromMillis(leaseMillis + 1) < ttl;
            capped |= options.maxHold != null && (options.maxHold.toNanos() <= ttl || shortRenewal);
        }
        if (options.maxHold != null) {
            ttl = Math.min(ttl, options.maxHold.toNanos());
        }
        super.grant(granted);
    }

    @Override
    boolean renewsItself() {
        return options.autoRenew;
    }

    @Override
    Loss expiry(Throwable failure) {
        if (capped) {
            return new Loss("max_hold", "it reached its maximum hold", null);
        }
        return options.autoRenew ? super.expiry(failure) : new Loss("expired", "its TTL ran out", null);
    }

    @Override
    void onRenewed(Outcome renewed) {
        claim.noteChangeNumber(renewed.result());
    }

    @Override
    void onEnded(Loss why) {
        claim.onLeaseEnded(why);
    }
}
