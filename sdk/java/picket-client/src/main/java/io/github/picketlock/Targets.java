package io.github.picketlock;

import static io.github.picketlock.Clock.SECOND;

import java.net.Inet6Address;
import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Everywhere that the client can send requests: its endpoints, their names' other addresses, and learned members. */
final class Targets {
    private static final long LOOKUP_INTERVAL = SECOND;

    private final Config config;
    private final Transport transport;
    private final List<Target> all = new ArrayList<>();
    private final Map<Endpoint, Long> nextLookup = new HashMap<>();
    /** The addresses of the members when the client first saw them, or null. */
    private Set<String> firstMembers;
    /** Some endpoint is, or was, a member's own address. Otherwise the user chose a proxy. */
    private boolean namesAMember;

    Targets(Config config, Transport transport) {
        this.config = config;
        this.transport = transport;
        config.endpoints().forEach(endpoint -> all.add(new Target(endpoint, endpoint, null)));
    }

    List<Target> all() {
        return List.copyOf(all);
    }

    /** Returns the targets that are not learned, beginning with the one after the given target. */
    List<Target> configuredAfter(Target target) {
        int start = all.indexOf(target) + 1;
        return Stream.concat(all.stream().skip(start), all.stream().limit(start))
                .filter(other -> !other.isLearned())
                .toList();
    }

    /** Looks an endpoint's name up in the background. HttpClient would only ever try the first of its addresses. */
    void lookUp(Endpoint endpoint) {
        if (Endpoint.isIpAddress(endpoint.host()) || Clock.now() < nextLookup.getOrDefault(endpoint, 0L)) {
            return;
        }
        nextLookup.put(endpoint, Clock.NEVER);
        transport.threads.runBlocking(() -> {
            List<Endpoint> addresses = resolve(endpoint);
            transport.loop.execute(() -> {
                nextLookup.put(endpoint, Clock.now() + LOOKUP_INTERVAL);
                if (!addresses.isEmpty()) {
                    setAddresses(endpoint, addresses);
                }
            });
        });
    }

    /** Takes in the members that a ready node of the client's cluster has listed. */
    void learn(Target source, List<Json> members) {
        Map<String, String> names = new HashMap<>();
        members.forEach(member -> names.put(member.text("address"), member.text("name")));
        if (firstMembers == null) {
            firstMembers = new HashSet<>(names.keySet());
        }
        all.removeIf(target -> target.isLearned() && names.keySet().stream().noneMatch(target::hasAddress));
        for (Target target : all) {
            target.direct = names.keySet().stream().anyMatch(target::hasAddress);
            namesAMember |= target.direct && !target.isLearned();
        }
        names.forEach((address, name) -> {
            if (namesAMember || !firstMembers.contains(address)) {
                addMember(name, address, source.endpoint.tls());
            }
        });
    }

    void forgetMembers() {
        all.removeIf(Target::isLearned);
        firstMembers = null;
        namesAMember = false;
    }

    private void addMember(String name, String address, boolean tls) {
        all.removeIf(target -> target.isLearned() && target.hasAddress(address) && !target.member.equals(name));
        if (all.stream().noneMatch(target -> target.hasAddress(address)) && !address.contains("/")) {
            try {
                all.add(new Target(Endpoint.parse(address, tls), null, name));
            } catch (IllegalArgumentException unusable) {
                // The nodes accept some names that java.net.URI does not. The other members will have to do.
            }
        }
    }

    private List<Endpoint> resolve(Endpoint endpoint) {
        try {
            if (transport.isProxied(new Target(endpoint, endpoint, null).batchUri)) {
                return List.of();
            }
            return Stream.of(config.resolver().resolve(endpoint.host()))
                    .map(address -> endpoint.withHost(literal(address)))
                    .distinct()
                    .toList();
        } catch (UnknownHostException e) {
            return List.of(); // requests to the endpoint report this
        }
    }

    private static String literal(InetAddress address) {
        return address instanceof Inet6Address ? "[" + address.getHostAddress() + "]" : address.getHostAddress();
    }

    private void setAddresses(Endpoint endpoint, List<Endpoint> addresses) {
        all.removeIf(target -> endpoint.equals(target.configured)
                && !endpoint.equals(target.endpoint)
                && !addresses.contains(target.endpoint));
        for (Target target : all) {
            if (target.endpoint.equals(endpoint)) {
                target.resolved = addresses.stream().map(Endpoint::address).collect(Collectors.toSet());
                target.balanced |= addresses.size() > 1 && !endpoint.host().equals("localhost");
            }
        }
        for (Endpoint address : addresses.size() > 1 ? addresses : List.<Endpoint>of()) {
            if (all.stream().noneMatch(target -> target.endpoint.equals(address))) {
                transport.certificateNames.put(address.address(), endpoint.host());
                all.add(new Target(address, endpoint, null));
            }
        }
    }
}
