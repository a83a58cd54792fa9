# Runs each command in a new PowerShell (worker.ps1), relays its output and holds its timeout.
# It outlives its channel until they have all ended. For Windows PowerShell 5.1 as well as 7.
#
# Given: markId, bundle, workerScript.
# An order is a line: WORD SUBJECT DETAILS... and a full stop. A message is a mark: SUBJECT WORDS...

$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
# The number is the format of what is stored there.
$store = [IO.Path]::Combine($HOME, '.ssh-mcp', "$bundle.powershell1")
$jobs = @{}
$spare = $null
$leftovers = @()
$outbox = [Text.StringBuilder]::new()
# Every pending read of a pipe takes a thread.
$null = [Threading.ThreadPool]::SetMinThreads(256, 16)

function Send($subject, $message) {
    $null = $outbox.Append("$([char]30)$markId $subject $message`n")
}

function Get-Reason($failure) { $failure.Exception.GetBaseException().Message -replace '[^!-~]+', ' ' }

# On Windows, a program that inherited our stdin could hang behind our pending read of it.
function Start-Program($path, $arguments) {
    $info = [Diagnostics.ProcessStartInfo]::new($path, $arguments)
    $info.WorkingDirectory = $HOME
    $info.UseShellExecute = $false
    $info.CreateNoWindow = $true
    $info.RedirectStandardInput = $info.RedirectStandardOutput = $info.RedirectStandardError = $true
    [Diagnostics.Process]::Start($info)
}

function Start-Worker {
    $self = [Diagnostics.Process]::GetCurrentProcess().MainModule.FileName
    Start-Program $self "-NoProfile -NonInteractive -Command `"$workerScript`""
}

function Start-Command($id, $limit, $background, $title, $request) {
    $job = @{ Id = $id; Limit = [long]$limit; Title = $title; Attached = $true }
    if ($background -eq '1') { Open-Log $job }
    $worker, $script:spare = $spare, $null
    if (-not $worker -or $worker.HasExited) { $worker = Start-Worker }
    $job.Worker = $worker
    $job.Pipes = @{ Number = 1; Stream = $worker.StandardOutput.BaseStream },
        @{ Number = 2; Stream = $worker.StandardError.BaseStream }
    foreach ($pipe in $job.Pipes) {
        $pipe.Offset = [long]0
        $pipe.Buffer = [byte[]]::new(32768)
        $pipe.Read = $pipe.Stream.ReadAsync($pipe.Buffer, 0, 32768)
    }
    $bytes = [Convert]::FromBase64String($request)
    $job.Feed = $worker.StandardInput.BaseStream.WriteAsync($bytes, 0, $bytes.Length)
    $jobs[$id] = $job
}

function Stop-Command($job, $why) {
    if ($job.Why -or $job.Worker.HasExited) { return }
    $job.Why = $why
    try {
        if ($PSVersionTable.PSVersion.Major -ge 7) { $job.Worker.Kill($true); return }
        $killer = Start-Program "$env:SystemRoot/System32/taskkill.exe" "/T /F /PID $($job.Worker.Id)"
        $null = $killer.StandardOutput.ReadToEndAsync()
        if ($complaint = $killer.StandardError.ReadToEnd()) { throw $complaint }
    } catch { Publish $job "note Some of its processes may run on: $(Get-Reason $_)" }
}

function Disconnect-Command($job) {
    try { Open-Log $job } catch { return }
    $job.Attached = $false
    Send $job.Id detached
}

function Publish($job, $message) {
    if ($job.Attached) { Send $job.Id $message }
    # A full disk must not stop the command.
    if ($job.Lock) { try { Add-ToLog $job "$message`n" } catch {} }
}

function Receive-Output($job, $pipe) {
    $read, $pipe.Read = $pipe.Read, $null
    if ($read.IsFaulted -or -not $read.Result) { return }
    # The worker's first words say that the command is next.
    if (-not $job.Clock -and $pipe.Number -eq 1) { $job.Clock = [Diagnostics.Stopwatch]::StartNew() }
    Publish $job "out $($pipe.Number) $($pipe.Offset) $([Convert]::ToBase64String($pipe.Buffer, 0, $read.Result))"
    $pipe.Offset += $read.Result
    $pipe.Read = $pipe.Stream.ReadAsync($pipe.Buffer, 0, 32768)
}

# A process that the command left behind may hold the pipes open, and may go on writing.
function Complete-Command($job) {
    $jobs.Remove($job.Id)
    $clock = [Diagnostics.Stopwatch]::StartNew()
    foreach ($pipe in $job.Pipes) {
        for ($reads = 0; $pipe.Read -and $reads -lt 40; $reads++) {
            $patience = [int][Math]::Max(50, 300 - $clock.ElapsedMilliseconds)
            if ([Threading.Tasks.Task]::WaitAny(@($pipe.Read), $patience) -lt 0) { break }
            Receive-Output $job $pipe
        }
        Publish $job "out $($pipe.Number) $($pipe.Offset)"
        if ($pipe.Read) { $script:leftovers += $pipe } else { $pipe.Stream.Close() }
    }
    $ending = if ($job.Why) { "killed by $($job.Why)" } else { "exit $($job.Worker.ExitCode)" }
    Publish $job $ending
    if ($job.Lock) { Close-Log $job $ending }
}

# Returns what to wait for.
function Step-Command($job) {
    if ($job.Feed -and $job.Feed.IsCompleted) {
        $job.Feed = $null
        try { $job.Worker.StandardInput.BaseStream.Close() } catch {}
    }
    if ($job.Limit -and $job.Clock.ElapsedMilliseconds -ge $job.Limit) { Stop-Command $job timeout }
    # The link may die without our noticing. The client then asks another supervisor for the log.
    if (-not $job.Slow -and $job.Clock.ElapsedMilliseconds -ge 1000) {
        $job.Slow = $true
        try { Open-Log $job } catch {}
    }
    if ($job.Lock) {
        if ([IO.File]::Exists("$store/$($job.Id)/stop")) { Stop-Command $job stop }
        if ($job.Attached -and [IO.File]::Exists("$store/$($job.Id)/followed")) { Disconnect-Command $job }
    }
    if ($job.Worker.HasExited) { Complete-Command $job; return }
    if ($job.Feed) { $job.Feed }
    if ($job.Attached -and $outbox.Length -gt 256KB) { return }
    foreach ($pipe in $job.Pipes) {
        if ($pipe.Read.IsCompleted) { Receive-Output $job $pipe }
        if ($pipe.Read) { $pipe.Read }
    }
    if (-not $job.Pipes[0].Read -and -not $job.Pipes[1].Read) { [Threading.Tasks.Task]::Delay(5) }
}

function Invoke-Order($word, $subject) {
    $job = $jobs[$subject]
    switch ($word) {
        run { Start-Command $subject @args }
        stop { if ($job) { Stop-Command $job stop } }
        detach { if ($job) { Disconnect-Command $job } }
        forget { if ([IO.Directory]::Exists("$store/$subject")) { [IO.Directory]::Delete("$store/$subject", $true) } }
        spare { if (-not $spare) { $script:spare = Start-Worker } }
        ping { Send $subject done }
        read { Send-Log $subject @args; Send $subject done }
        list { Send-List $subject; Send $subject done }
    }
}

# The console's own ReadLineAsync blocks.
$readLine = [Delegate]::CreateDelegate([Func[string]], [Console]::In, 'ReadLine')
function Read-Order {
    $task = [Threading.Tasks.Task[string]]::new($readLine)
    $task.Start()
    $task
}

try { Remove-OldLogs } catch {}
$channel = [Console]::OpenStandardOutput()
$order = Read-Order
$sending = $null
while ($order -or $jobs.Count) {
    if ($order.IsCompleted) {
        if ($order.Result -and $order.Result.EndsWith(' .', [StringComparison]::Ordinal)) {
            $words = $order.Result.Split([char]32)
            $order = Read-Order
            try { Invoke-Order @words } catch { Send $words[1] "failed $(Get-Reason $_)" }
        } else {
            $order = $null
            try { $spare.Kill() } catch {}
            foreach ($job in $jobs.Values) {
                $job.Attached = $false
                try { Open-Log $job } catch {}
            }
        }
    }
    $pending = @(foreach ($job in @($jobs.Values)) { Step-Command $job })
    $leftovers = @(foreach ($pipe in $leftovers) {
        if ($pipe.Read.IsCompleted) { Receive-Output @{} $pipe }
        if ($pipe.Read) { $pending += $pipe.Read; $pipe }
    })
    # Never a blocking write: timeouts must hold while the link is stalled.
    if ($sending.IsCompleted) { $sending = $null }
    if ($outbox.Length -and -not $sending) {
        $bytes = [Text.Encoding]::ASCII.GetBytes($outbox.ToString())
        $sending = $channel.WriteAsync($bytes, 0, $bytes.Length)
        $outbox.Length = 0
    }
    foreach ($task in $order, $sending) { if ($task) { $pending += $task } }
    $patience = if ($jobs.Count) { 200 } else { -1 }
    if ($pending) { $null = [Threading.Tasks.Task]::WaitAny([Threading.Tasks.Task[]]$pending, $patience) }
}
