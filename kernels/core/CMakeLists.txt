gpureduce_library(core
  SOURCES budget.cc engine.cc first_pass_steps.cc first_pass_tasks.cc inbox.cc job.cc operands.cc
          page.cc pipeline.cc quantile_plan.cc quantiles.cc scan.cc self_test.cc sequel.cc short_records.cc short_steps.cc stepper.cc stream.cc
          task_writer.cc
  DEPS gpureduce::plan gpureduce::state Threads::Threads)
