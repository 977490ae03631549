package io.github.picketlock;

import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** One lease for many claims, kept by one renewal. It runs on the event loop. */
final class Session extends Lease {
    /** The cluster's limits for one session. */
    private static final int MAX_CLAIMS = 10_000;

    private static final int MAX_NAMES = 100_000;

    /** The claims that the cluster may have, from before their acquire is sent until their release is confirmed. */
    private final Map<String, Claim> claims = new HashMap<>();

    private final Set<Acquisition> awaitingOpen = new LinkedHashSet<>();
    private final Set<String> orphans = new HashSet<>();
    private int names;
    private Call opening;

    Session(Client client) {
        super(client, Ids.next(), "renew_session", client.config.sessionTtl().toNanos());
    }

    boolean hasRoomFor(ClaimSpec spec) {
        return claims.size() < MAX_CLAIMS && names + spec.names().size() <= MAX_NAMES;
    }

    void add(Claim claim) {
        claims.put(claim.id, claim);
        names += claim.spec.names().size();
    }

    void remove(Claim claim) {
        if (claims.remove(claim.id) != null) {
            names -= claim.spec.names().size();
        }
        if (claims.isEmpty() && !isStarted()) {
            end(new Loss("released", "the session was not needed", null));
        }
    }

    /** Opens the session if need be, and then tells the acquisition to go on. */
    void whenOpen(Acquisition acquisition) {
        if (isStarted()) {
            acquisition.onSessionOpen();
            return;
        }
        awaitingOpen.add(acquisition);
        if (opening == null) {
            Json fields = idField().put("ttl_ms", Clock.ceilMillis(ttl)).put("label", client.config.label());
            opening = client.call("open_session", fields, Budget.ENDLESS, this::onOpened);
            opening.start();
        }
    }

    void stopAwaiting(Acquisition acquisition) {
        awaitingOpen.remove(acquisition);
    }

    private void onOpened(Outcome outcome) {
        if (outcome.isOk()) {
            grant(outcome);
            if (!isFresh() && opening.name.equals("open_session") || isOverdue()) {
                opening = client.call(renewCall(), idField(), Budget.ENDLESS, this::onOpened);
                opening.start();
                return;
            }
            start();
            takeAwaiting().forEach(Acquisition::onSessionOpen);
        } else if (outcome.isRefused("ended")) {
            end(reported(outcome));
        } else {
            // No acquire has been sent, so a session that may have been opened is not the callers' concern.
            takeAwaiting()
                    .forEach(acquisition ->
                            acquisition.fail(outcome.withoutDoubt().toException()));
        }
    }

    private List<Acquisition> takeAwaiting() {
        List<Acquisition> waiting = List.copyOf(awaitingOpen);
        awaitingOpen.clear();
        return waiting;
    }

    /** Compares the client's claims with those that the cluster listed. */
    @Override
    void onRenewed(Outcome renewed) {
        Set<String> listed = new HashSet<>(renewed.result().list("claims", String.class));
        for (String claim : listed) {
            // An orphan, or a claim that was released since: one more release does no harm.
            if (!claims.containsKey(claim) && orphans.add(claim)) {
                client.call("release", new Json().put("id", claim), client.budget(0), done -> orphans.remove(claim))
                        .start();
            }
        }
        for (Claim claim : claims.values()) {
            if (claim.wasGrantedBefore(renewed.sentAt()) && !listed.contains(claim.id)) {
                claim.lose(new Loss("revoked", "it was revoked, or somebody else released it", null));
            }
        }
    }

    @Override
    Loss reported(Outcome ended) {
        return new Loss("session_ended", ended.refusal().text("message"), null);
    }

    @Override
    void onEnded(Loss why) {
        if (opening != null) {
            opening.cancel();
        }
        client.onSessionEnded(this, why, claims.size());
        List.copyOf(claims.values()).forEach(claim -> claim.onLeaseEnded(why));
    }
}
