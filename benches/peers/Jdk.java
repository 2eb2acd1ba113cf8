import com.sun.management.OperatingSystemMXBean;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.LongAdder;
import java.util.concurrent.locks.LockSupport;

/**
 * The same workloads on a ThreadPoolExecutor. Prints one reading as JSON.
 *
 * <p>Arguments: shape (burst, trip or fan), threads, submitters, steps, sleep in µs, length in ms.
 */
public final class Jdk {
    private static final int BURST_JOBS = 10_000;
    private static final long WARM_UP_MILLIS = 1_000;

    private final ExecutorService pool;
    private final String shape;
    private final int submitters;
    private final int steps;
    private final long sleepNanos;
    private final LongAdder jobs = new LongAdder();

    private Jdk(String[] args) {
        shape = args[0];
        pool = Executors.newFixedThreadPool(Integer.parseInt(args[1]));
        submitters = Integer.parseInt(args[2]);
        steps = Integer.parseInt(args[3]);
        sleepNanos = 1_000 * Long.parseLong(args[4]);
    }

    public static void main(String[] args) throws InterruptedException {
        Jdk bench = new Jdk(args);
        OperatingSystemMXBean os = ManagementFactory.getPlatformMXBean(OperatingSystemMXBean.class);
        bench.load(WARM_UP_MILLIS);
        bench.jobs.reset();
        long cpu = os.getProcessCpuTime();
        long start = System.nanoTime();
        bench.load(Long.parseLong(args[5]));
        double count = bench.jobs.sum();
        System.out.printf(Locale.ROOT, "{\"wall\":%f,\"cpu\":%f}%n",
                (System.nanoTime() - start) / count, (os.getProcessCpuTime() - cpu) / count);
        bench.pool.shutdown();
    }

    private long work() {
        if (sleepNanos > 0) LockSupport.parkNanos(sleepNanos);
        long x = 1;
        for (int i = 0; i < steps; i++) x = (x ^ x >>> 29) * 0x9e3779b97f4a7c15L;
        return x;
    }

    private CompletableFuture<Long> submit() {
        return CompletableFuture.supplyAsync(this::work, pool);
    }

    private void load(long millis) throws InterruptedException {
        long until = System.nanoTime() + TimeUnit.MILLISECONDS.toNanos(millis);
        if (shape.equals("fan")) {
            CountDownLatch done = new CountDownLatch(submitters);
            for (int i = 0; i < submitters; i++) fanOut(until, done);
            done.await();
            return;
        }
        int batch = shape.equals("burst") ? BURST_JOBS : 1;
        while (System.nanoTime() - until < 0) {
            List<CompletableFuture<Long>> results = new ArrayList<>(batch);
            for (int i = 0; i < batch; i++) results.add(submit());
            results.forEach(CompletableFuture::join);
            jobs.add(batch);
        }
    }

    /** One handler. Whichever worker ends a round starts the next, so no other thread is woken. */
    private void fanOut(long until, CountDownLatch done) {
        while (System.nanoTime() - until < 0) {
            CompletableFuture<Void> all =
                    CompletableFuture.allOf(submit(), submit(), submit()).orTimeout(30, TimeUnit.SECONDS);
            jobs.add(3);
            if (!all.isDone()) {
                all.thenRun(() -> fanOut(until, done));
                return;
            }
        }
        done.countDown();
    }
}
