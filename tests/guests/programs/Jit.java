import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;

/** Does what a JVM implements with SIGSEGV: null checks in compiled code, and stack overflows. */
public class Jit {
    record Box(long value) {}

    static long open(Box box) {
        return box.value;
    }

    /** A null is so rare that the compiler leaves the check to the fault. */
    static String compute(long seed) {
        Box[] boxes = new Box[1 << 18];
        long sum = seed;
        int nulls = 0;
        for (int round = 0; round < 100; round++) {
            for (int i = 0; i < boxes.length - 1; i++)
                boxes[i] = new Box(sum + i);
            for (Box box : boxes) {
                try {
                    sum = sum * 31 + open(box);
                } catch (NullPointerException expected) {
                    nulls++;
                }
            }
        }
        return "sum " + sum + ", nulls " + nulls + ", overflows " + overflow();
    }

    static int descend(int depth) {
        return descend(depth + 1) + 1;
    }

    static int overflow() {
        int overflows = 0;
        for (int i = 0; i < 20; i++) {
            try {
                descend(0);
            } catch (StackOverflowError expected) {
                overflows++;
            }
        }
        return overflows;
    }

    public static void main(String[] arguments) throws Exception {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        List<Future<String>> results = new ArrayList<>();
        for (long seed : new long[] {1, 2, 3, 4})
            results.add(pool.submit(() -> compute(seed)));
        for (Future<String> result : results)
            System.out.println(result.get());
        pool.shutdown();
        System.out.println(compute(0));

        Process child = new ProcessBuilder("sh", "-c", "echo child; exit 3").start();
        System.out.print(new String(child.getInputStream().readAllBytes()));
        System.out.println("status " + child.waitFor());
    }
}
