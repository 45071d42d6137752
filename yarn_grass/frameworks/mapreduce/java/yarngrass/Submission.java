package yarngrass;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.Reader;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.mapred.ResourceMgrDelegate;
import org.apache.hadoop.mapreduce.JobID;
import org.apache.hadoop.mapreduce.JobStatus;
import org.apache.hadoop.mapreduce.MRJobConfig;
import org.apache.hadoop.mapreduce.TypeConverter;
import org.apache.hadoop.mapreduce.v2.app.speculate.DefaultSpeculator;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.yarn.api.records.FinalApplicationStatus;
import org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException;
import org.apache.hadoop.yarn.exceptions.YarnException;

/** Switches the plugin on in one job, on the client. frameworks/run_folder.py describes the files that it uses. */
final class Submission {
  private static final String REPORT_INTERVAL = "mapreduce.task.progress-report.interval";

  private final Path folder = Paths.get(System.getenv("YARN_GRASS_STEER_FOLDER"));
  private final Properties asked = new Properties();
  private final Map<String, String> before = new HashMap<>();
  private final Map<String, String> changed = new HashMap<>();
  private final List<String> notes = new ArrayList<>();
  private final JobID job;
  private final Configuration conf;
  private byte[] secret;
  private String inheritedMark;

  private Submission(JobID job, Configuration conf) {
    this.job = job;
    this.conf = conf;
    conf.forEach(entry -> before.put(entry.getKey(), entry.getValue()));
  }

  /** Null, with the job as it was, if anything is amiss. */
  static Submission prepare(JobID job, Configuration conf, ResourceMgrDelegate yarn) {
    Submission submission = null;
    try {
      submission = new Submission(job, conf);
      submission.configure(yarn);
      return submission;
    } catch (IOException | RuntimeException | LinkageError error) {
      System.err.println("yarn-grass leaves " + job + " to Hadoop: " + error);
      if (submission != null) {
        submission.restore();
      }
      return null;
    }
  }

  Credentials withSecret(Credentials credentials) {
    return secret == null ? credentials : Secret.addTo(credentials, secret);
  }

  void conclude() throws InterruptedException {
    try {
      if (inheritedMark != null && conf.get(Keys.OUTPUT) != null) {
        Marker.write(conf, inheritedMark);
      }
      Files.move(Files.write(folder.resolve("draft-" + job), notes), folder.resolve(job.toString()));
    } catch (IOException error) {
      System.err.println("yarn-grass could not note " + job + ", or mark its output: " + error);
    }
  }

  /** A job that has failed has no result to mark, and its master may not have lived to see to that. */
  void see(JobStatus status) {
    boolean hasFailed = status.getState() == JobStatus.State.FAILED || status.getState() == JobStatus.State.KILLED;
    boolean mayBeMarked = (inheritedMark != null || changed.containsKey(Keys.BOUND)) && conf.get(Keys.OUTPUT) != null;
    try {
      if (hasFailed && mayBeMarked && job.equals(status.getJobID())) {
        Marker.delete(conf);
      }
    } catch (IOException error) {
      System.err.println("yarn-grass could not remove _PARTIAL from the output of " + job + ": " + error);
    }
  }

  /** A program may make its next job from this one's settings. Those of the cache name files that will be gone. */
  void restore() {
    Map<String, String> now = new HashMap<>();
    conf.forEach(entry -> now.put(entry.getKey(), entry.getValue()));
    for (String key : now.keySet()) {
      boolean isOfCache = key.startsWith("mapreduce.job.cache.") || key.equals(MRJobConfig.CLASSPATH_FILES);
      if (isOfCache || changed.containsKey(key)) {
        if (before.containsKey(key)) {
          conf.set(key, before.get(key));
        } else {
          conf.unset(key);
        }
      }
    }
  }

  private void configure(ResourceMgrDelegate yarn) throws IOException {
    try (Reader reader = Files.newBufferedReader(folder.resolve("asked"))) {
      asked.load(reader);
    }
    boolean isBounded = asked.containsKey("bound") && claimBound(yarn);
    if (asked.containsKey("splits_per_task")) {
      notes.add(Combining.choose(conf, changed, asked.getProperty("splits_per_task")));
    }
    if (asked.containsKey("speculate")) {
      changed.put(MRJobConfig.MAP_SPECULATIVE, "true");
      changed.put(MRJobConfig.REDUCE_SPECULATIVE, "true");
    }
    boolean speculates = asked.containsKey("speculate") || conf.getBoolean(MRJobConfig.MAP_SPECULATIVE, false)
        || conf.getBoolean(MRJobConfig.REDUCE_SPECULATIVE, false);
    String usual = DefaultSpeculator.class.getName();
    if (!conf.getTrimmed(MRJobConfig.MR_AM_JOB_SPECULATOR, usual).equals(usual)
        || conf.getFinalParameters().contains(MRJobConfig.MR_AM_JOB_SPECULATOR)) {
      notes.add("own_speculator");
    } else if (!speculates && !isBounded) {
      notes.add("speculation_off");
    } else if (conf.get(Keys.OUTPUT, "").isEmpty() && !asked.containsKey("speculate")) {
      // Its tasks must write somewhere else. Speculation is on by default, so that is no promise that they may repeat.
      notes.add("no_output_folder");
    } else {
      switchOn(speculates, isBounded);
    }
    if (!changed.isEmpty()) {
      String jars = conf.get("tmpjars", "");
      changed.put("tmpjars", (jars.isEmpty() ? "" : jars + ",") + folder.resolve("yarn-grass-plugin.jar").toUri());
    }
    if (inheritedMark != null) {
      changed.put(Keys.MARK_SUCCESS, "false");
      notes.add("follows_partial");
    }
    changed.forEach(conf::set);
  }

  private void switchOn(boolean speculates, boolean isBounded) throws IOException {
    secret = Files.readAllBytes(folder.resolve("secret"));
    changed.put(MRJobConfig.MR_AM_JOB_SPECULATOR, "yarngrass.Plugin");
    changed.put(Keys.ADDRESS, asked.getProperty("address"));
    changed.put(Keys.RUN, asked.getProperty("run"));
    changed.put(REPORT_INTERVAL, conf.get(REPORT_INTERVAL, asked.getProperty("report_ms")));
    if (!speculates) {
      changed.put(MRJobConfig.REDUCE_SPECULATIVE, "true");
      changed.put(Keys.CARRIER, "true");
    }
    if (isBounded) {
      changed.put(Keys.BOUND, asked.getProperty("bound"));
      if (conf.getInt(MRJobConfig.NUM_REDUCES, 1) > 0) {
        // A new master would keep finished reducers, and give the others another set of maps.
        changed.put(MRJobConfig.MR_AM_JOB_RECOVERY_ENABLE, "false");
      }
    }
    notes.add("steered");
  }

  /** Whether this is the command's first job. A later one is partial unless the first has ended whole. */
  private boolean claimBound(ResourceMgrDelegate yarn) throws IOException {
    Path first = folder.resolve("first");
    try {
      Files.createSymbolicLink(first, Paths.get(job.toString()));  // One step makes it and says whose it is.
      return true;
    } catch (FileAlreadyExistsException taken) {
      boolean hasEnded = hasEnded(JobID.forName(Files.readSymbolicLink(first).toString()), yarn);
      if (!hasEnded || Files.exists(folder.resolve("dropped"))) {
        inheritedMark = new String(Files.readAllBytes(folder.resolve("mark")), UTF_8);
      }
      return false;
    }
  }

  private static boolean hasEnded(JobID job, ResourceMgrDelegate yarn) {
    try {
      return yarn.getApplicationReport(TypeConverter.toYarn(job).getAppId()).getFinalApplicationStatus()
          != FinalApplicationStatus.UNDEFINED;
    } catch (ApplicationNotFoundException neverSubmitted) {
      return true;
    } catch (IOException | YarnException unknown) {
      return false;
    }
  }
}
